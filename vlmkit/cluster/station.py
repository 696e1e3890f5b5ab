"""The actor: one worker, on one GPU or group of cores. It shares no files with the coordinator."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from vlmkit.errors import SetupError
from vlmkit.jobs.worker import Worker
from vlmkit.models.library import Library, locate
from vlmkit.outputs.results import PageResult, Run
from vlmkit.pages.source import Source
from vlmkit.preset import Preset
from vlmkit.settings import load_settings

PREFIX = "vlmkit-station-"


class Parcel(NamedTuple):
    """A file in Ray's object store, which sends it to a node when the node first asks."""

    name: str
    content: Awaitable[bytes]
    modified: int = 0


class Station:
    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self._documents: dict[str, asyncio.Task[Path]] = {}
        self._host: asyncio.Task[None] | None = None
        self._folder = _scratch_folder()

    async def load(
        self, preset: Preset, revision: str, folder: tuple[str, list[Parcel]] | None = None
    ) -> tuple[Run, int] | None:
        """Gives what will run and its capacity, or None if the model's folder has to be sent."""
        await self._unload()
        settings = load_settings(**self._options)
        if folder:
            path = await _receive_model(settings.cache_dir / "received" / folder[0], folder[1])
            preset = preset.model_copy(update={"model_path": str(path)})
        elif Path(preset.model_path).is_absolute():
            if not await asyncio.to_thread(_has_revision, preset, revision, settings.cache_dir):
                return None
        elif not await asyncio.to_thread(_has_revision, preset, revision, settings.cache_dir):
            preset = preset.model_copy(update={"revision": revision})

        # A worker has to be entered and left by one task.
        async def host() -> None:
            try:
                async with Worker(preset, settings) as self._worker:
                    loaded.set_result(None)
                    await asyncio.Future()
            except Exception as error:
                loaded.set_exception(error)

        loaded: asyncio.Future[None] = asyncio.Future()
        self._host = asyncio.create_task(host())
        await loaded
        if self._worker.run.model_revision != revision:
            raise SetupError(f"{preset.model_path} changed after its pages were queued")
        return self._worker.run, self._worker.capacity

    async def read(self, source: Source, document: Parcel, page_no: int) -> PageResult:
        if document.name not in self._documents:
            self._documents[document.name] = asyncio.create_task(_receive(document, self._folder))
        path = await asyncio.shield(self._documents[document.name])
        return await self._worker.read(replace(source, path=path), page_no)

    async def forget(self, name: str) -> None:
        if arrival := self._documents.pop(name, None):
            (await arrival).unlink(missing_ok=True)  # `close` can overtake this call

    async def watch(self) -> None:
        """Never returns, so that the coordinator learns of this actor's death as an error."""
        await asyncio.Future()

    async def close(self) -> None:
        await self._unload()
        shutil.rmtree(self._folder)

    async def _unload(self) -> None:
        if self._host:
            self._host.cancel()
            await asyncio.wait([self._host])


def _has_revision(preset: Preset, revision: str, cache_dir: Path) -> bool:
    try:
        return locate(preset, Library(cache_dir))[0].revision == revision
    except SetupError:
        return False


async def _receive(parcel: Parcel, folder: Path) -> Path:
    path = folder / parcel.name
    await asyncio.to_thread(path.write_bytes, await parcel.content)
    os.utime(path, ns=(parcel.modified, parcel.modified))  # part of a model folder's revision
    return path


async def _receive_model(target: Path, files: list[Parcel]) -> Path:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            (folder := Path(scratch, "model")).mkdir()
            for parcel in files:
                await _receive(parcel, folder)
            with suppress(OSError):  # another actor on this node was quicker
                folder.rename(target)
    return target


def _scratch_folder() -> Path:
    """A private folder. Those of killed actors are cleared away, since they hold documents."""
    for old in Path(tempfile.gettempdir()).glob(f"{PREFIX}[0-9]*-*"):
        if not psutil.pid_exists(int(old.name.removeprefix(PREFIX).partition("-")[0])):
            shutil.rmtree(old, ignore_errors=True)
    return Path(tempfile.mkdtemp(prefix=f"{PREFIX}{os.getpid()}-"))
