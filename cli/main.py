"""The `headrace` command."""

import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cli import (
    access,
    apply,
    catalog,
    controls,
    dedupe,
    dev,
    discover,
    doctor,
    dry_run,
    dry_runs,
    fixtures,
    parked,
    promote,
    readiness,
    rollout,
    run,
    runs,
    serve,
    triggers,
    upgrade,
    worker,
)
from cli.output import Failure
from cli.repeats import refuse_repeats


class Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        refuse_repeats(self, ctx, args)
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Failure as failure:
            failure.show()
            raise typer.Exit(failure.exit_code) from None


app = typer.Typer(
    cls=Commands,
    help="Headrace: document intake from config.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(dev.dev)
app.command()(serve.serve)
app.command()(serve.migrate)
app.command()(doctor.doctor)
app.command(context_settings=worker.SETTINGS)(worker.worker)
app.command()(apply.apply)
app.command()(run.run)
app.command()(controls.pause)
app.command()(controls.resume)
app.command()(controls.limit)
app.command()(access.audit)
app.command()(discover.discover)
app.command()(dry_run.dry_run)
app.command()(promote.promote)
app.command()(promote.rollback)
app.command()(promote.diff)
app.command()(readiness.readiness)
app.command()(readiness.scope)
app.command()(upgrade.upgrade)
app.command()(rollout.rollout)
app.command()(rollout.parity)
app.add_typer(triggers.app, name="triggers")
app.add_typer(triggers.unmatched, name="unmatched")
app.add_typer(dry_runs.app, name="dry-runs")
app.add_typer(fixtures.app, name="fixtures")
app.add_typer(runs.app, name="runs")
app.add_typer(catalog.templates, name="templates")
app.add_typer(catalog.sources, name="sources")
app.add_typer(parked.app, name="parked")
app.add_typer(access.tokens, name="tokens")
app.add_typer(dedupe.app, name="dedupe")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"headrace {version('headrace')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names come in any script
    app(prog_name="headrace")
