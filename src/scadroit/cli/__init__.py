"""The command line. Only click is imported until a command runs, so that `--help` answers at once."""

from scadroit.cli._commands import main

__all__ = ["main"]
