"""Turn the package's warnings and errors into lines for a terminal, which name flags and no Python."""

import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import click

from scadroit._messages import ScadroitWarning

# Remedies that only work in Python, and what to do instead.
_PHRASES = {
    r"call scadroit\.[\w.]+\(.*?\.\.\., layer=None\)": "leave out --layer and --use-raw",
    r"call scadroit\.[\w.]+\(.*?\.\.\., (.*?)\)(?=\.)": r"add \1",
    r"Run scadroit\.tl\.adroit_reference\(cells.*": "Make one with 'scadroit reference CELLS --groupby COLUMN'.",
    r"Save a reference with scadroit.*": "Make a reference with 'scadroit reference'.",
    r"scadroit\.tl\.adroit_reference": "'scadroit reference'",
    r"transpose with data = data\.T": "say where the file has its genes, with genes_in='rows' or genes_in='columns'",
    r"The result's entry in \.uns lists them.*": "The report lists them.",
    r"^(cell_types|mask_obs) ": r"\1= ",
    r"Pass a comparison, such as .*": "Name a column of True and False.",
}
_ARGUMENT = re.compile(r"(?<![\w'\"-])(\w+)=('[^']*'|True|\d+)?")


def as_flags(message: str, flags: Mapping[str, str]) -> str:
    """Rewrite `layer='counts'` as `--layer counts`, given the flag of each Python argument."""

    def flag(found: re.Match[str]) -> str:
        name, value = found.groups()
        if name not in flags:
            return found.group()
        if value in {None, "True"}:
            return flags[name]
        return f"{flags[name]} {value.strip("'") if re.fullmatch(r"'\w[\w.-]*'", value) else value}"

    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return " ".join(_ARGUMENT.sub(flag, message).split())


def _flags(context: click.Context) -> dict[str, str]:
    """Give the flags of all commands, as a message of one may point to an option of another."""
    group = context.find_root().command
    commands = group.commands.values() if isinstance(group, click.Group) else [group]
    options = [option for command in commands for option in command.params if isinstance(option, click.Option)]
    return {str(option.name): option.opts[0] for option in options}


@contextmanager
def speaking() -> Iterator[list[str]]:
    """Print warnings as they come and collect them, and end any failure with one message."""
    flags, said = _flags(click.get_current_context()), []

    def show(message: Warning | str, *_: Any) -> None:
        if (text := as_flags(str(message), flags)) not in said:
            said.append(text)
            click.echo(f"Warning: {text}", err=True)

    with warnings.catch_warnings(), _exiting_on_sigterm():
        # Libraries' notes are about Python calls that the user did not make.
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", ScadroitWarning)
        warnings.showwarning = show  # type: ignore[assignment]
        try:
            yield said
        except MemoryError:
            raise click.ClickException("Out of memory. Try fewer --threads, or a machine with more.") from None
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}" if error.strerror and error.filename else str(error)
            raise click.ClickException(as_flags(cause, flags)) from None
        except (ValueError, ImportError) as error:
            raise click.ClickException(as_flags(str(error), flags)) from None
        except (click.ClickException, click.Abort):
            raise
        except Exception as error:
            raise click.ClickException(f"Unexpected {type(error).__name__}: {as_flags(str(error), {})}") from error


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Unwind when a scheduler ends the job, so that unfinished files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
