"""An option that takes one value is refused a second, which would otherwise replace the first."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from cli.output import Failure


def refuse_repeats(command: Any, context: Any, arguments: list[str]) -> None:
    """`arguments` are those that follow the command's name."""
    while isinstance(command, TyperGroup) and arguments:
        command, arguments = command.get_command(context, arguments[0]), arguments[1:]
    if command is None:
        return
    # Resilient, so that any other mistake is left for the real parse to explain.
    lenient = command.context_class(command, resilient_parsing=True, **command.context_settings)
    _, _, given = command.make_parser(lenient).parse_args(list(arguments))
    for option, count in Counter(given).items():
        if count > 1 and isinstance(option, TyperOption) and _keeps_only_the_last(option):
            name = option.opts[0]
            raise Failure(f"{name} is given {count} times, and takes one value", exit_code=2)


def _keeps_only_the_last(option: TyperOption) -> bool:
    return not option.multiple and (bool(option.secondary_opts) or not option.is_flag)
