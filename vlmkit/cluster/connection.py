"""Connecting to Ray, or starting an instance that talks to nobody else."""

import logging
import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from vlmkit.errors import SetupError

LOCAL = "local"


@contextmanager
def connect(address: str) -> Iterator[None]:
    if not find_spec("ray"):
        raise SetupError("Ray is not installed. In vlmkit's folder: pip install '.[ray]'")
    with ExitStack() as stack:
        if address == LOCAL:
            stack.enter_context(private_instance())
        import ray

        options: dict[str, Any] = {"include_dashboard": False} if address == LOCAL else {}
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (OSError, RuntimeError, ValueError) as error:
            raise SetupError(f"cannot use Ray at {address}: {error}") from error
        stack.callback(ray.shutdown)
        if signal.getsignal(signal.SIGTERM) is not on_terminate:  # Ray's would exit on the spot
            signal.signal(signal.SIGTERM, on_terminate)
        yield


@contextmanager
def private_instance() -> Iterator[None]:
    """Nodes started within listen on loopback, need a token, and report nothing."""
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this is the switch for loopback
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
    }
    # Even with the dashboard and usage reporting off, Ray starts a process for them that asks
    # clouds' metadata services where it is. No option stops that.
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield
