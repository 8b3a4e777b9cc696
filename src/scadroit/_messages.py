"""How the package speaks to its user."""

import difflib
import logging
import warnings
from collections.abc import Iterable
from pathlib import Path

logger = logging.getLogger("scadroit")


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
