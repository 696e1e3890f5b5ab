"""Converting many files at once, while telling the user how it goes."""

import time
from collections import Counter
from pathlib import Path

import anyio

from vlmkit.cli.summary import show_result
from vlmkit.cli.terminal import log, progress_bar
from vlmkit.errors import VlmkitError
from vlmkit.jobs.worker import Worker
from vlmkit.outputs.targets import Target


async def convert_files(worker: Worker, targets: dict[Path, Target], pages: str | None) -> bool:
    """Whether every file was read, and every page came out whole."""
    started = time.perf_counter()
    statuses: Counter[str] = Counter()
    readable: list[Path] = []
    failures: list[VlmkitError] = []

    def fail(error: VlmkitError) -> None:
        failures.append(error)
        log.error("%s", error)

    async with worker:
        total = 0
        for file in targets:
            try:
                total += len(await worker.page_numbers(file, pages))
                readable.append(file)
            except VlmkitError as error:
                fail(error)
        waiting = iter(readable)

        async def convert_waiting() -> None:
            for file in waiting:
                try:
                    result = await worker.convert(
                        file, pages, target=targets[file], on_page=lambda _: bar.advance(task)
                    )
                except VlmkitError as error:
                    fail(error)
                else:
                    statuses.update(page.status for page in result.pages)
                    show_result(result, targets[file])

        with progress_bar() as bar:
            task = bar.add_task("", total=total)
            async with anyio.create_task_group() as group:
                # Enough documents at once to fill the batch, even if each has one page.
                for _ in range(2 * worker.runtime.engine.batch_size):
                    group.start_soon(convert_waiting)

    counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    log.info("pages: %s, in %.1f s", counts or "none", time.perf_counter() - started)
    return not failures and set(statuses) <= {"ok", "blank"}
