"""What reads pages for a queue: a worker in this process, or a cluster."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from vlmkit.errors import SetupError
from vlmkit.jobs.worker import Worker
from vlmkit.outputs.results import PageResult, Run
from vlmkit.queue.plan import Plan
from vlmkit.settings import Settings


class Reader(Protocol):
    @property
    def capacity(self) -> int:
        """How many pages keep it busy now."""

    async def read(self, plan: Plan, page_no: int) -> tuple[PageResult, Run]: ...


OpenReader = Callable[[Plan], AbstractAsyncContextManager[Reader]]
"""Loads a plan's model, for every plan with the same fingerprint."""


@dataclass
class _Local:
    worker: Worker

    @property
    def capacity(self) -> int:
        return self.worker.capacity

    async def read(self, plan: Plan, page_no: int) -> tuple[PageResult, Run]:
        source = plan.source(self.worker.settings.password)
        return await self.worker.read(source, page_no), self.worker.run


@asynccontextmanager
async def local_reader(settings: Settings, plan: Plan) -> AsyncIterator[Reader]:
    async with Worker(plan.preset, settings) as worker:
        if worker.run.model_revision != plan.model_revision:
            raise SetupError(f"{plan.preset.model_path} changed after its pages were queued")
        yield _Local(worker)
