"""Errors, warnings and the log.

A message that names an argument, or a remedy that differs between Python and the command line, is joined with `+`:

    raise ValueError(option("layer", name) + f" is not among {listing(layers)}. " + either("Run it.", "Type it."))

It is a `str` in Python's words, and keeps its parts, from which the command line makes its own. Plain text is never
parsed, so it may hold anything. Inside an f-string, a message is reduced to Python's words.
"""

from __future__ import annotations

import difflib
import logging
import shlex
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

logger = logging.getLogger("scadroit")


class _Option(NamedTuple):
    name: str
    value: object

    def __str__(self) -> str:
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


class _Either(NamedTuple):
    python: str
    command_line: str

    def __str__(self) -> str:
        return str(self.python)


class Message(str):
    """Text that remembers the options and remedies that it was joined from."""

    parts: tuple[str | _Option | _Either, ...]

    def __new__(cls, *parts: str | _Option | _Either) -> Message:
        self = super().__new__(cls, "".join(map(str, parts)))
        self.parts = parts
        return self

    def __add__(self, other: str) -> str:
        return Message(self, other)

    def __radd__(self, other: str) -> str:
        return Message(other, self)


def option(name: str, value: object = ...) -> str:
    """Name an argument: `layer='counts'` in Python is `--layer counts` on the command line."""
    return Message(_Option(name, value))


def either(python: str, command_line: str) -> str:
    """Give a remedy for each interface."""
    return Message(_Either(python, command_line))


def message_of(error: BaseException) -> str:
    """Give the message of an error or warning with its parts, which `str` would drop."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else str(error)


def for_command_line(part: str | _Option | _Either, flags: Mapping[str, str]) -> str:
    """Word a message for the command line, given the flag of each Python argument."""
    match part:
        case Message():
            return "".join(for_command_line(inner, flags) for inner in part.parts)
        case _Either():
            return for_command_line(part.command_line, flags)
        case _Option(name, value) if name in flags:
            is_switch = value is ... or isinstance(value, bool)
            return flags[name] if is_switch else f"{flags[name]} {shlex.quote(str(value))}"
    return str(part)


class ScadroitWarning(UserWarning):
    """Something about the data that the user should know."""


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, ScadroitWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    names = list(names)
    shown = ", ".join(repr(str(name)) for name in names[:most]) or "none"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def choices(wanted: object, names: Iterable[object]) -> str:
    """List what there is, with the names most like the wanted one first."""
    known = [str(name) for name in names]
    close = difflib.get_close_matches(str(wanted), known)
    return listing([*close, *(name for name in known if name not in close)], most=12)


class MissingError(KeyError, ValueError):
    """A column, layer or result that is not there."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it
