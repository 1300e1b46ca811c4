"""The `ndrs` command."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import ndrs

from . import convert, info, inspect, pipeline, signals
from .text import printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ndrs",
        description="Inspects and converts tensor files and model weights.",
        epilog="Run `ndrs COMMAND --help` for a command's options and examples.",
    )
    parser.add_argument("--version", action="version", version=f"ndrs {ndrs.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    for name, module in [("inspect", inspect), ("convert", convert), ("run", pipeline)]:
        command = commands.add_parser(
            name,
            help=module.SUMMARY,
            description=module.DESCRIPTION,
            epilog=module.EXAMPLES,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)

    command = commands.add_parser("info", help=info.SUMMARY, description=info.DESCRIPTION)
    command.set_defaults(run=info.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = _parser().parse_args(argv)
    try:
        with signals.raising():
            arguments.run(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt as stop:
        print("ndrs: stopped", file=sys.stderr)
        signal_number = stop.args[0] if stop.args else signal.SIGINT
        return 128 + int(signal_number)
    except BrokenPipeError:
        # Python flushes stdout again as it exits, which would fail and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        print(f"ndrs: {printable(str(error) or type(error).__name__)}", file=sys.stderr)
        return 1
    return 0
