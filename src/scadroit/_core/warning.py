"""Warnings that any layer can raise."""

import warnings
from pathlib import Path


class ScadroitWarning(UserWarning):
    """Something about the data that the user should know."""


def warn(message: str) -> None:
    """Warn, pointing at the user's own line."""
    warnings.warn(message, ScadroitWarning, skip_file_prefixes=(str(Path(__file__).parents[1]),))
