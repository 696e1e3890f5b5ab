"""`vlmkit.convert`, for callers without an event loop."""

from pathlib import Path

from anyio.from_thread import start_blocking_portal

from vlmkit.catalog import DEFAULT_PRESET
from vlmkit.jobs.runtime import Runtime
from vlmkit.jobs.worker import Input, PageNumbers, Worker
from vlmkit.outputs.results import Result
from vlmkit.preset import Preset
from vlmkit.settings import Settings

_last_used: list[Runtime] = []
"""Keeps one model loaded between calls."""


def convert(
    source: Input,
    preset: Preset | str | Path = DEFAULT_PRESET,
    pages: PageNumbers = None,
    settings: Settings | None = None,
) -> Result:
    """Convert a path, bytes or a PIL image, leaving no files behind."""
    worker = Worker(preset, settings)

    async def run() -> Result:
        async with worker:
            _last_used[:] = [worker.runtime]
            return await worker.convert(source, pages)

    # A loop in a thread of its own also works where one is running already, as in a notebook.
    with start_blocking_portal() as portal:
        return portal.call(run)
