"""Errors whose message is written for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class VlmkitError(Exception):
    """Something went wrong that the message explains in full."""


class SetupError(VlmkitError):
    """A wrong call, preset, setting, model or device: nothing can be converted."""


class InputError(VlmkitError):
    """One file or page cannot be read. The others are unaffected."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """Let one of these errors out of a task group as itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        first, (_, others) = group.exceptions[0], group.split(VlmkitError)
        if others or not isinstance(first, VlmkitError):
            raise
        raise first from None
