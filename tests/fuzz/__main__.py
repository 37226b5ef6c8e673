"""Fuzzes one target. A crash, a hang or runaway memory ends it with an error."""

import argparse
import hashlib
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

from tests.fuzz import TARGETS

# The fuzzer steers by the branches that it reaches in these.
FOLLOWED = ["processors", "mailformats", "domain", "intake", "headrace_sdk"]


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("name", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--hang", type=int, default=10, help="the seconds that one input may take")
    parser.add_argument("--memory", type=int, default=1024, help="the MiB that the run may take")
    parser.add_argument(
        "--dir",
        type=Path,
        default=Path(tempfile.gettempdir(), "headrace-fuzz"),
        help="keeps the inputs that were found, for the next run, and those that failed",
    )
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run only this input")
    options = parser.parse_args()

    with atheris.instrument_imports(include=FOLLOWED):
        target = import_module(f"tests.fuzz.{options.name}")
    corpus = options.dir / options.name
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    flags = [
        f"-max_total_time={options.seconds}",
        f"-timeout={options.hang}",
        f"-rss_limit_mb={options.memory}",
        f"-artifact_prefix={corpus}-",
        "-print_final_stats=1",
    ]
    atheris.Setup([sys.argv[0], *flags, str(options.replay or corpus)], target.check)
    atheris.Fuzz()


main()
