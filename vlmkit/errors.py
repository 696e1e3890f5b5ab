"""Errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class VlmkitError(Exception):
    """Something went wrong that the message explains in full."""


class SetupError(VlmkitError):
    """A wrong call, preset, setting, model or device: nothing can be converted."""


class InputError(VlmkitError):
    """One file or page cannot be read. The others are unaffected."""


class PasswordError(InputError):
    """A PDF is encrypted, and the password is missing or wrong."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Blame what goes wrong on one input, by name."""
    try:
        yield
    except SetupError:
        raise
    except VlmkitError as error:
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{file}: {error}") from error


@contextmanager
def plain_errors() -> Iterator[None]:
    """Let one of these errors out of a task group as itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        first, (_, others) = group.exceptions[0], group.split(VlmkitError)
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        if others or not isinstance(first, VlmkitError):
            raise
        raise first from None
