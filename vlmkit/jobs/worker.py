"""The worker: every conversion, from Python or the command line, goes through it."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager
from itertools import islice
from pathlib import Path
from typing import Self

import anyio
from PIL import Image

from vlmkit.catalog import DEFAULT_PRESET, as_preset
from vlmkit.errors import SetupError, naming
from vlmkit.jobs import tasks
from vlmkit.jobs.helpers import PAGE_SECONDS
from vlmkit.jobs.pipeline import Pipeline, Ticket
from vlmkit.jobs.runtime import load_runtime
from vlmkit.outputs.results import PageResult, Result
from vlmkit.pages.images import as_shown, shown_size
from vlmkit.pages.source import Selection, Source
from vlmkit.preset import Preset
from vlmkit.settings import Settings, load_settings

page_log = logging.getLogger("vlmkit.page")
"""Has one record a page, with the page's result as its `page` attribute."""

Input = str | os.PathLike[str] | bytes | Image.Image
PageNumbers = str | Iterable[int] | None
LOOKAHEAD = 8
"""How many batches of pages a call may finish while an earlier page is still being read."""


class Worker:
    """Runs one preset, under asyncio or trio. Concurrent calls share batches."""

    def __init__(
        self, preset: Preset | str | Path = DEFAULT_PRESET, settings: Settings | None = None
    ) -> None:
        self.settings = settings or load_settings()
        self.preset = as_preset(preset, self.settings)
        self._open: Pipeline | None = None

    async def __aenter__(self) -> Self:
        self.runtime = await anyio.to_thread.run_sync(
            load_runtime, self.preset, self.settings, abandon_on_cancel=True
        )
        self.run = self.runtime.describe(self.preset)
        self._group = await anyio.create_task_group().__aenter__()
        self._open = Pipeline(self.runtime, self.preset, self.settings.drafts, self._group)
        return self

    async def __aexit__(self, *_: object) -> None:
        pipeline, self._open = self._pipeline, None
        self._group.cancel_scope.cancel()
        # The caller's exception is not handed in, so it comes out as itself and not in a group.
        try:
            await self._group.__aexit__(None, None, None)
        finally:
            # Cancelled tasks linger in reference cycles, and must not keep a GPU's memory there.
            del self.runtime, pipeline.runtime

    @property
    def _pipeline(self) -> Pipeline:
        if self._open is None:
            raise SetupError("use a Worker inside `async with`")
        return self._open

    @property
    def capacity(self) -> int:
        """How many pages keep the worker busy."""
        return self._pipeline.capacity

    async def stream(
        self, source: Input, pages: PageNumbers = None
    ) -> AsyncGenerator[PageResult, None]:
        """Each page's result, in order. Closing the stream cancels the pages in flight."""
        async with self._source(source) as opened, aclosing(self._pages(opened, pages)) as results:
            async for page in results:
                yield page

    async def convert(self, source: Input, pages: PageNumbers = None) -> Result:
        async with self._source(source) as opened, aclosing(self._pages(opened, pages)) as results:
            done = [page async for page in results]
            return await self._pipeline.helpers.run(tasks.join, self.run, done, opened)

    async def read(self, source: Source, page_no: int) -> PageResult:
        """One page's raw markup and geometry, which a queue stores and decodes later."""
        ticket = self._pipeline.submit(source, page_no, wants_document=False)
        try:
            await ticket.done.wait()
        finally:
            ticket.cancelled.set()
        log_geometry(ticket.page)
        return ticket.page

    async def _pages(self, source: Source, pages: PageNumbers) -> AsyncGenerator[PageResult, None]:
        selection, helpers = Selection(pages), self._pipeline.helpers
        with naming(source.name):
            numbers = iter(await helpers.run(source.page_numbers, selection, seconds=PAGE_SECONDS))
        window = LOOKAHEAD * self.runtime.engine.batch_size
        tickets: deque[Ticket] = deque()
        try:
            while True:
                for number in islice(numbers, window - len(tickets)):
                    tickets.append(self._pipeline.submit(source, number))
                if not tickets:
                    return
                await tickets[0].done.wait()
                page = tickets.popleft().page
                log_geometry(page)
                yield page
        finally:
            for ticket in tickets:
                ticket.cancelled.set()

    @asynccontextmanager
    async def _source(self, source: Input) -> AsyncIterator[Source]:
        password = self.settings.password
        if isinstance(source, str | os.PathLike):
            yield Source(os.fspath(source), Path(source).absolute(), password)
            return
        # Helpers read from a file, so that a large document is not sent again for each page.
        with tempfile.TemporaryDirectory(prefix="vlmkit-") as folder:
            path = Path(folder, "document")
            await anyio.to_thread.run_sync(_store, source, path)
            yield Source(path.name, path, password)


def _store(source: bytes | Image.Image, path: Path) -> None:
    if isinstance(source, Image.Image):
        as_shown(source).resize(shown_size(source)).save(path, "BMP")
    else:
        path.write_bytes(source)


def log_geometry(page: PageResult) -> None:
    level = logging.WARNING if page.is_reduced else logging.INFO
    message = "%s, page %d: %s"
    page_log.log(level, message, page.source, page.page_no, page.describe(), extra={"page": page})
