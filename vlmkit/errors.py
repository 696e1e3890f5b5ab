"""Errors whose message is written for the user."""


class VlmkitError(Exception):
    """Something went wrong that the message explains in full."""


class SetupError(VlmkitError):
    """A wrong call, preset, setting, model or device: nothing can be converted."""


class InputError(VlmkitError):
    """One file or page cannot be read. The others are unaffected."""
