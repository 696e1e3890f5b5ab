"""`vlmkit.Queue`."""

import os
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from vlmkit.catalog import DEFAULT_PRESET, as_preset
from vlmkit.errors import InputError, naming
from vlmkit.jobs.helpers import PAGE_SECONDS, Helpers
from vlmkit.models.library import Library, Model
from vlmkit.outputs.results import PageResult, Run
from vlmkit.outputs.targets import Target, check_writable, find_inputs, stem_choices
from vlmkit.pages.source import Selection, Source
from vlmkit.preset import Preset
from vlmkit.queue import jobs
from vlmkit.queue.jobs import Job
from vlmkit.queue.lease import Lease
from vlmkit.queue.plan import Plan, Snapshot, load_record, read_stamp
from vlmkit.queue.store import Store
from vlmkit.settings import Settings, load_settings

if TYPE_CHECKING:
    from vlmkit.queue.reader import OpenReader
    from vlmkit.queue.runner import Observer

RATE_SECONDS = 300
INSPECTIONS = 3
STATE = ".vlmkit/queue.sqlite"


class Added(NamedTuple):
    jobs: list[Job]
    refused: list[InputError]
    """One error for each file that could not be read."""


class Order(NamedTuple):
    """What to do with files, checked once for all of them."""

    preset: Preset
    model_revision: str
    folder: Path
    formats: Sequence[str]
    pages: str | None
    priority: int


class Queue:
    """Jobs in one file. A `scope` keeps some apart, though they share its stored pages."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        settings: Settings | None = None,
        *,
        scope: str = "",
    ) -> None:
        self.settings = settings or load_settings()
        self._store, self._scope = Store(Path(path or self.settings.queue)), scope
        self._helpers = Helpers.shared()

    @classmethod
    @contextmanager
    def inside(cls, folder: Path, settings: Settings) -> Iterator[Self]:
        """An output folder's own queue. Its jobs end with the block, and their pages stay."""
        check_writable(folder)
        queue = cls(folder / STATE, settings, scope=uuid.uuid4().hex)
        try:
            yield queue
        finally:
            with queue._store.transaction() as db:
                db.execute("DELETE FROM jobs WHERE scope = ?", [queue._scope])

    def add(
        self,
        inputs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str],
        preset: Preset | str | Path = DEFAULT_PRESET,
        output: str | os.PathLike[str] = "vlmkit-output",
        formats: Sequence[str] = ("md", "json"),
        pages: str | None = None,
        priority: int = 0,
    ) -> Added:
        """Queue a job for each file, also those in folders. Higher priorities go first."""
        given = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        order = self.order(preset, Path(output), formats, pages, priority)
        return self.add_files(find_inputs(map(Path, given)), order)

    def order(
        self,
        preset: Preset | str | Path,
        folder: Path,
        formats: Sequence[str],
        pages: str | None,
        priority: int,
    ) -> Order:
        """Refuse a mistake now, and not after pages have been read."""
        Selection(pages)
        Target(folder, formats)
        preset = as_preset(preset, self.settings)
        revision = self._revision(preset)
        check_writable(folder)
        return Order(preset, revision, folder.resolve(), formats, pages, priority)

    def add_files(self, files: dict[Path, Path], order: Order, *, again: bool = True) -> Added:
        """Queue files, each with its path below the output folder."""
        added = Added([], [])
        for file, below in files.items():
            try:
                snapshot, numbers = self._inspect(file, order.pages)
            except InputError as error:
                added.refused.append(error)
                continue
            plan = Plan(
                *(str(file), snapshot, order.pages, numbers, order.preset, order.model_revision),
                *("", list(order.formats), order.priority),
            )
            with self._store.transaction() as db:
                plan = jobs.name_outputs(db, plan, stem_choices(order.folder / below))
                added.jobs.append(jobs.get(db, jobs.enqueue(db, plan, self._scope, again=again)))
        return added

    def _revision(self, preset: Preset) -> str:
        return Model(preset, Library(self.settings.cache_dir)).checkpoint.revision

    def _inspect(self, file: Path, pages: str | None) -> tuple[Snapshot, list[int]]:
        source = Source(str(file), file.resolve(), self.settings.password)
        with naming(file):
            for _ in range(INSPECTIONS):
                stamp = read_stamp(source.path)
                # Counting comes first, as it refuses pipes and huge files.
                numbers = self._helpers.call(
                    source.page_numbers, Selection(pages), seconds=PAGE_SECONDS
                )
                if (snapshot := Snapshot.take(source.path)).stamp == stamp:
                    return snapshot, numbers
            raise InputError("the file keeps changing. Add it once it has been written.")

    async def work(
        self,
        *,
        until_empty: bool = False,
        observer: "Observer | None" = None,
        open_reader: "OpenReader | None" = None,
    ) -> None:
        """Read pages and write outputs until cancelled, or until no job is open."""
        from vlmkit.engine.device import require_device  # only work needs ONNX Runtime
        from vlmkit.queue.reader import local_reader
        from vlmkit.queue.runner import Observer, Runner

        if open_reader is None:
            require_device(self.settings)
            open_reader = partial(local_reader, self.settings)
        lease = Lease(self._store, self._scope)
        runner = Runner(lease, self.settings, observer or Observer(), open_reader)
        await runner.run(until_empty=until_empty, is_strict=bool(self._scope))

    def status(self) -> list[Job]:
        with self._store.transaction(writes=False) as db:
            rows = db.execute("SELECT * FROM jobs WHERE scope = ? ORDER BY id", [self._scope])
            found = [Job.of(row) for row in rows]
        if self.is_worked():
            return found
        return [replace(job, state="queued") if job.is_open else job for job in found]

    def stored(self, job: int) -> list[tuple[PageResult, Run]]:
        """The pages of a job that have been read, as the model left them, and what read each."""
        with self._store.transaction(writes=False) as db:
            plan = jobs.plan_of(db, job)
            return [load_record(record, plan) for record in jobs.records(db, plan)]

    def is_worked(self) -> bool:
        with self._store.transaction(writes=False) as db:
            alive = db.execute("SELECT 1 FROM workers WHERE expires > ?", [time.time()])
            return alive.fetchone() is not None

    def rate(self) -> float | None:
        """Pages a second over the last minutes, while a worker is running."""
        with self._store.transaction(writes=False) as db:
            recent = "SELECT count(*), min(finished) FROM results WHERE finished > ?"
            count, first = db.execute(recent, [time.time() - RATE_SECONDS]).fetchone()
        return (count - 1) / (time.time() - first) if count > 1 and self.is_worked() else None

    def cancel(self, job: int) -> Job:
        """Stop a job, also in the middle of a page. Its finished pages stay stored."""
        with self._store.transaction() as db:
            jobs.close(db, job, "cancelled")
            return jobs.get(db, job)

    def retry(self, job: int | None = None) -> Added:
        """Reopen one job, or all that failed in whole or part, with its source as it is now."""
        chosen = [found.id for found in self.status() if found.state in ("failed", "partial")]
        added = Added([], [])
        revisions: dict[Preset, str] = {}
        for number in chosen if job is None else [job]:
            with self._store.transaction(writes=False) as db:
                plan = jobs.plan_of(db, number)
            try:
                snapshot, pages = self._inspect(Path(plan.file.path), plan.selection)
            except InputError as error:
                added.refused.append(error)
                continue
            revisions[plan.preset] = revisions.get(plan.preset) or self._revision(plan.preset)
            plan = replace(plan, file=snapshot, pages=pages, model_revision=revisions[plan.preset])
            with self._store.transaction() as db:
                jobs.reopen(db, number, plan)
                added.jobs.append(jobs.get(db, number))
        return added

    def prune(self, *, everything: bool = False) -> int:
        """Forget done and cancelled jobs, or all that have ended, and the pages only they used."""
        ended = f"NOT {jobs.OPEN}" if everything else "state IN ('done', 'cancelled')"
        with self._store.transaction() as db:
            count = db.execute(f"DELETE FROM jobs WHERE {ended}").rowcount
            for table in ("results", "claims"):
                db.execute(f"DELETE FROM {table} WHERE reading NOT IN (SELECT reading FROM jobs)")
        self._store.compact()
        return count
