"""Turn the package's warnings and errors into lines for a terminal, which name flags and no Python."""

import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from scadroit._messages import ScadroitWarning, for_command_line, message_of


def in_flags(message: str) -> str:
    """Word a message with the flags of all commands, as a message of one may point to an option of another."""
    group = click.get_current_context().find_root().command
    commands = group.commands.values() if isinstance(group, click.Group) else [group]
    options = [option for command in commands for option in command.params if isinstance(option, click.Option)]
    return for_command_line(message, {str(option.name): option.opts[0] for option in options})


@contextmanager
def plain_errors() -> Iterator[list[str]]:
    """Print warnings as they come and collect them, and end any failure with one message."""
    said: list[str] = []

    def show(warning: Warning, *_: Any) -> None:
        if (text := in_flags(message_of(warning))) not in said:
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
            cause = f"{error.strerror}: {error.filename}" if error.strerror and error.filename else message_of(error)
            raise click.ClickException(in_flags(cause)) from None
        except (ValueError, ImportError) as error:
            raise click.ClickException(in_flags(message_of(error))) from None
        except (click.ClickException, click.Abort):
            raise
        except Exception as error:
            raise click.ClickException(f"Unexpected {type(error).__name__}: {error}") from error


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
