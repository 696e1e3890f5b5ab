"""Working a queue: reading its pages and writing its finished jobs."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio

from vlmkit.errors import InputError, SetupError, VlmkitError, plain_errors
from vlmkit.jobs import tasks
from vlmkit.jobs.guarded import decode
from vlmkit.jobs.helpers import HelperPool
from vlmkit.outputs.files import remove_scratch_files
from vlmkit.outputs.results import PageResult, Run
from vlmkit.queue.jobs import State
from vlmkit.queue.lease import DIED, GIVES_UP, Claim, Lease
from vlmkit.queue.plan import Plan, Snapshot, load_record
from vlmkit.queue.reader import OpenReader, Reader
from vlmkit.queue.store import StoreUnavailableError
from vlmkit.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")
TICK_SECONDS = 0.25
"""How often the lease is renewed, and others' changes to the queue are looked for."""


class Observer:
    """Told of this process's progress."""

    def page_stored(self, page: PageResult) -> None: ...

    def job_written(self, plan: Plan, pages: list[PageResult]) -> None: ...


class Runner:
    def __init__(
        self, lease: Lease, settings: Settings, observer: Observer, open_reader: OpenReader
    ) -> None:
        self._lease, self._settings, self._observer = lease, settings, observer
        self._open_reader = open_reader
        self._reading: dict[Claim, anyio.CancelScope] = {}
        self._plans: dict[tuple[int, str], tuple[Plan, Snapshot]] = {}
        self._changed = anyio.Event()
        self._one_call = anyio.CapacityLimiter(1)
        self._helpers = HelperPool(max(1, settings.cores // 2))

    async def run(self, *, until_empty: bool, is_strict: bool) -> None:
        """With `is_strict`, a model that does not load is an error, not just its jobs' failure."""
        self._until_empty = until_empty
        try:
            with plain_errors():
                async with anyio.create_task_group() as group:
                    group.start_soon(self._keep_lease)
                    group.start_soon(self._write_jobs)
                    await self._read_all(is_strict)
                    group.cancel_scope.cancel()
        finally:
            with suppress(StoreUnavailableError):  # the lease then runs out by itself
                self._lease.end()

    async def _read_all(self, is_strict: bool) -> None:
        while not await self._is_over():
            if not (plan := await self._store(self._lease.next_plan)):
                await self._changed.wait()
                continue
            try:
                await self._read_pages(plan)
            except SetupError as error:
                if is_strict:
                    raise
                log.error("%s", error)
                await self._store(self._lease.fail_preset, plan.fingerprint, str(error))

    async def _is_over(self) -> bool:
        return self._until_empty and not await self._store(self._lease.has_open_jobs)

    async def _store(self, call: Callable[..., T], *arguments: object) -> T:
        """Wait out a full disk, so that a page in hand is not lost to it."""
        while True:
            try:
                return await anyio.to_thread.run_sync(call, *arguments, limiter=self._one_call)
            except StoreUnavailableError as error:
                log.warning("%s; trying again", error)
                await anyio.sleep(20 * TICK_SECONDS)

    def _announce_change(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    async def _keep_lease(self) -> None:
        while True:
            reading = dict(self._reading)
            wanted = await self._store(self._lease.renew)
            for claim, scope in reading.items():
                if claim.key not in wanted:
                    scope.cancel()
            self._announce_change()
            await anyio.sleep(TICK_SECONDS)

    async def _read_pages(self, plan: Plan) -> None:
        """Load a plan's model, and keep it until pages that need another are next."""
        async with self._open_reader(plan) as reader, anyio.create_task_group() as group:
            while True:
                changed, is_idle = self._changed, not self._reading
                is_alone = any(claim.runs_alone for claim in self._reading)
                if not is_alone and (room := reader.capacity - len(self._reading)) > 0:
                    take = partial(self._lease.claim, plan.fingerprint, room, is_idle=is_idle)
                    for claim in await self._store(take):
                        self._reading[claim] = anyio.CancelScope()
                        group.start_soon(self._read_page, reader, claim)
                if not self._reading:
                    waiting = await self._store(self._lease.next_plan)
                    needs_another = waiting and waiting.fingerprint != plan.fingerprint
                    if needs_another or await self._is_over():
                        return
                await changed.wait()

    async def _read_page(self, reader: Reader, claim: Claim) -> None:
        read = None
        with self._reading[claim]:
            try:
                read = await self._read_checked(reader, claim)
            except InputError as error:
                await self._store(self._lease.fail_job, claim.job, str(error))
        # The page may not be to blame, as when the system killed a helper to free memory.
        may_pass = read is not None and read[0].stop_reason == "crash"
        if read is None or (may_pass and claim.setbacks + 1 < GIVES_UP):
            await self._store(partial(self._lease.give_back, claim, setback=may_pass))
        elif await self._store(self._lease.finish, claim, *read):
            self._observer.page_stored(read[0])
        del self._reading[claim]
        self._announce_change()

    async def _read_checked(self, reader: Reader, claim: Claim) -> tuple[PageResult, Run] | None:
        plan = await self._checked_plan(claim)
        if plan is None:
            return None
        failed = partial(PageResult, plan.name, claim.page_no, status="failed")
        if claim.setbacks >= GIVES_UP:
            return failed(warnings=(DIED,)), Run(plan.preset)
        deadline = self._settings.page_deadline or math.inf
        late = f"it took longer than the deadline of {deadline:g} seconds"
        read = failed(stop_reason="deadline", warnings=(late,)), Run(plan.preset)
        with anyio.move_on_after(deadline):
            read = await reader.read(plan, claim.page_no)
        # The result is stored under the old content's key, so it must be of that content.
        await self._checked_plan(claim)
        return read

    async def _checked_plan(self, claim: Claim) -> Plan | None:
        """The plan behind a claim, once its source is known to be unchanged."""
        key = claim.job, claim.reading
        if key not in self._plans:
            plan = await self._store(self._lease.plan, claim.job)
            if plan is None or plan.reading != claim.reading:
                return None
            in_use = {(other.job, other.reading) for other in self._reading}
            self._plans = {k: known for k, known in self._plans.items() if k in in_use}
            self._plans[key] = plan, plan.file
        plan, file = self._plans[key]
        try:
            self._plans[key] = plan, await anyio.to_thread.run_sync(file.check)
        except InputError as error:
            log.error("%s: %s", plan.name, error)
            raise
        return plan

    async def _write_jobs(self) -> None:
        writers = anyio.Semaphore(self._helpers.size)

        async def write_job(job: int, setbacks: int, plan: Plan, records: list[str]) -> None:
            try:
                state, problem = _outcome(await self._write(plan, records, setbacks))
            except VlmkitError as error:
                log.error("%s: %s", plan.name, error)
                state, problem = "failed", str(error)
            await self._store(self._lease.finish_writing, job, state, problem)
            writers.release()
            self._announce_change()

        async with anyio.create_task_group() as group:
            while True:
                await writers.acquire()
                changed = self._changed
                if ready := await self._store(self._lease.claim_writing):
                    group.start_soon(write_job, *ready)
                else:
                    writers.release()
                    await changed.wait()

    async def _write(self, plan: Plan, records: list[str], setbacks: int) -> list[PageResult]:
        if setbacks >= GIVES_UP:
            raise VlmkitError(DIED)
        if setbacks:
            await anyio.to_thread.run_sync(remove_scratch_files, plan.target)
        await anyio.to_thread.run_sync(plan.file.check)
        source = plan.source(self._settings.password)
        stored = [load_record(record, plan) for record in records]
        run = max((run for _, run in stored), key=lambda run: run.device is not None)
        work = partial(decode, self._helpers, source=source, preset=plan.preset)
        pages = await self._helpers.map(work, [page for page, _ in stored])
        await self._helpers.run(tasks.write, run, pages, source, plan.target)
        self._observer.job_written(plan, pages)
        return pages


def _outcome(pages: list[PageResult]) -> tuple[State, str | None]:
    flawed = [page for page in pages if not page.succeeded]
    if not flawed:
        return "done", None
    first, more = flawed[0], f" (and {len(flawed) - 1} more pages)" * (len(flawed) > 1)
    state: State = "failed" if all(page.status == "failed" for page in pages) else "partial"
    return state, f"page {first.page_no} is {first.status}: {first.warnings[0]}{more}"
