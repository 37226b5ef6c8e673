"""Where a page sends its reader by itself: a refresh, or a script that does nothing else."""

from typing import NamedTuple

import regex

# A later one is a session's time-out, or keeps a page fresh.
MAX_DELAY_SECONDS = 30
_MAX_SCRIPT_LENGTH = 20_000

_REFRESH = regex.compile(
    r"""(?isx) \s*+ (?P<delay> \d{0,9}+ (?:\.\d*+)? ) (?: $ | [;,\s]++ (?: url \s*+ =? \s*+ )?
    (?: "(?P<to>[^"]*+).* | '(?P<to>[^']*+).* | (?P<to>.*) ) )"""
)
_STRING_OR_COMMENT = regex.compile(
    r"""(?sx) "((?:[^"\\\n]|\\.)*+)"? | '((?:[^'\\\n]|\\.)*+)'? | `([^`$\\]*+)`
    | (?://|<!--|-->)[^\n]*+ | /\*.*?(?:\*/|$)"""
)
_ESCAPE = regex.compile(r"(?s)\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))")
# In what follows, each string of the script has become `@` and its number.
_LOCATION = r"\b(?:(?:window|document|self|top|parent)\.){0,3}location"
_VARIABLE = regex.compile(r"\b(?:var|let|const)\s++(\w++)\s*+=\s*+(@\d++)")
_ADDRESS = rf"(?:{_LOCATION}\.origin\s*+\+\s*+)?@(?P<part>\d++)(?:\s*+\+\s*+@(?P<part>\d++))*+"
_JUMP = regex.compile(
    rf"""(?x) {_LOCATION} (?: (?:\.href)? \s*+ = \s*+ (?: {_ADDRESS} | {_LOCATION} (?:\.href)? )
    | \.(?:replace|assign) \s*+ \( \s*+ {_ADDRESS} \s*+ \) | \.reload \s*+ \( \w*+ \) )"""
)
_TIMER = regex.compile(r",\s*+(\d{1,9})\s*+(?:\*\s*+(\d{1,9})\s*+)?\)")
_ONLY_WRAPPING = regex.compile(
    r"""(?x) (?: [\s(){};,.$=] | (?<==)> | addEventListener \s*+ \( \s*+ @(?P<event>\d++)
    | \balert \s*+ \( \s*+ @\d++
    | \b(?: window | document | function | setTimeout | onload | jQuery | ready | opener | null
    | false | event | e | javascript: ) )*+"""
)


class Redirect(NamedTuple):
    address: str
    """As the page writes it. Empty for the page itself."""
    delay: float


def from_refresh(value: str) -> Redirect | None:
    """From a Refresh header, or the content of the meta element of that name."""
    match = _REFRESH.match(value)
    if not match or not match["delay"].strip("."):
        return None
    return _prompt((match["to"] or "").strip(), float(match["delay"]))


def from_script(script: str, delay: float = 0) -> Redirect | None:
    """Only if the jump is all that it does. A condition or a computed address needs a browser."""
    if "location" not in script or len(script) > _MAX_SCRIPT_LENGTH:
        return None
    strings: list[str] = []

    def lifted(match: regex.Match[str]) -> str:
        if match.lastindex is None:
            return " "
        strings.append(_ESCAPE.sub(_unescaped, match[match.lastindex]))
        return f"@{len(strings) - 1}"

    if "@" in _STRING_OR_COMMENT.sub("", script):
        return None
    code = _STRING_OR_COMMENT.sub(lifted, script)
    variables = dict(_VARIABLE.findall(code))
    code = regex.sub(
        r"(?<![.@\w])\w++", lambda m: variables.get(m[0], m[0]), _VARIABLE.sub("", code)
    )
    delay += sum(int(count) * int(unit or 1) for count, unit in _TIMER.findall(code)) / 1000
    code = _TIMER.sub(")", code)
    if quoted := regex.fullmatch(r"\s*+(?:window\.)?setTimeout\s*+\(\s*+@(\d+)\s*+\)[;\s]*+", code):
        return from_script(strings[int(quoted[1])], delay)
    jumps = list(_JUMP.finditer(code))
    rest = _ONLY_WRAPPING.fullmatch(_JUMP.sub(";", code))
    if len(jumps) != 1 or not rest:
        return None
    if {strings[int(n)] for n in rest.captures("event")} - {"load", "DOMContentLoaded"}:
        return None
    return _prompt("".join(strings[int(n)] for n in jumps[0].captures("part")), delay)


def _unescaped(match: regex.Match[str]) -> str:
    return match[3] or chr(int(match[1] or match[2], 16)).encode(errors="replace").decode()


def _prompt(address: str, delay: float) -> Redirect | None:
    return Redirect(address, delay) if delay <= MAX_DELAY_SECONDS else None
