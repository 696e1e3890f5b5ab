"""The coordinator's side: keeping an actor in each place, and giving each page to one."""

import asyncio
import logging
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vlmkit.cluster.parcels import Documents, pack_model
from vlmkit.cluster.places import Place, find_places
from vlmkit.cluster.station import Parcel, Station
from vlmkit.errors import SetupError, plain_errors
from vlmkit.outputs.results import PageResult, Run
from vlmkit.queue.plan import Plan
from vlmkit.settings import Settings

log = logging.getLogger(__name__)

SURVEY_SECONDS = 1.0
MOST_FAILED_STARTS = 3


class Fleet:
    """The actors. They outlive a model, and Ray never restarts one or repeats a call."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.actors: dict[Place, Any] = {}
        self.documents = Documents(self._forget)
        self.holders: dict[str, set[Any]] = defaultdict(set)
        """The actors that have a copy of each document."""

    def actor(self, place: Place) -> Any:
        if place not in self.actors:
            options = self.settings.model_dump(include={"batch_size", "drafts"})
            options |= {"device": "cuda" if place.gpus else "cpu", "threads": max(place.cores, 1)}
            self.actors[place] = (
                ray.remote(Station)
                .options(
                    num_cpus=place.cores,
                    num_gpus=place.gpus,
                    max_concurrency=10_000,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
                )
                .remote(options)
            )
        return self.actors[place]

    def _forget(self, name: str) -> None:
        for actor in self.holders.pop(name, ()):
            if actor in self.actors.values():
                actor.forget.remote(name)

    @asynccontextmanager
    async def reader(self, plan: Plan) -> AsyncIterator["Crew"]:
        crew = Crew(self, plan)
        with plain_errors():
            async with anyio.create_task_group() as group:
                group.start_soon(crew.staff)
                yield crew
                group.cancel_scope.cancel()

    def close(self) -> None:
        closing = [actor.close.remote() for actor in self.actors.values()]
        ray.wait(closing, num_returns=len(closing), timeout=10)
        for actor in self.actors.values():
            ray.kill(actor)


@dataclass
class _Post:
    """An actor that has the model loaded."""

    actor: Any
    run: Run
    capacity: int
    reading: int = 0


class Crew:
    """The fleet, at work with one model."""

    def __init__(self, fleet: Fleet, plan: Plan) -> None:
        self._fleet, self._plan = fleet, plan
        self._posts: dict[Place, _Post] = {}
        self._staffed: set[Place] = set()
        self._failures: Counter[Place] = Counter()
        self._problem = ""
        self._model: asyncio.Future[tuple[str, list[Parcel]]] | None = None

    @property
    def capacity(self) -> int:
        return sum(post.capacity for post in self._posts.values())

    async def staff(self) -> None:
        """Put nodes to work as they join. Raises once no place can run the model."""
        was_empty = False
        async with anyio.create_task_group() as group:
            while True:
                places = find_places(
                    await anyio.to_thread.run_sync(ray.nodes), self._fleet.settings
                )
                usable = {place for place in places if self._failures[place] < MOST_FAILED_STARTS}
                if places and not usable:
                    raise SetupError(self._problem)
                if not places and not was_empty:
                    log.warning("no Ray node suits device %s; waiting", self._fleet.settings.device)
                was_empty = not places
                for place in usable - self._staffed:
                    self._staffed.add(place)
                    group.start_soon(self._keep, place)
                await anyio.sleep(SURVEY_SECONDS)

    async def _keep(self, place: Place) -> None:
        """Until the place's actor is lost."""
        actor = self._fleet.actor(place)
        try:
            self._posts[place] = post = _Post(actor, *await self._load(actor))
            self._failures[place] = 0
            log.info("%s is reading on %s in %s", place, post.run.device, post.run.precision)
            await _result(actor.watch.remote())
        except RayError as error:
            is_refusal = isinstance(error, RayTaskError)
            cause = (
                error.cause
                if isinstance(error, RayTaskError)
                else str(error).strip().split("\n")[-1]
            )
            self._problem = (
                f"{place} {'cannot load the model' if is_refusal else 'was lost'}: {cause}"
            )
            log.warning("%s", self._problem)
            if self._posts.pop(place, None) is None:
                self._failures[place] += MOST_FAILED_STARTS if is_refusal else 1
            if not is_refusal:
                del self._fleet.actors[place]
            self._staffed.remove(place)

    async def _load(self, actor: Any) -> tuple[Run, int]:
        load = partial(actor.load.remote, self._plan.preset, self._plan.model_revision)
        loaded: tuple[Run, int] | None = await load()
        if loaded is None:
            folder = Path(self._plan.preset.model_path)
            self._model = self._model or asyncio.ensure_future(
                asyncio.to_thread(pack_model, folder)
            )
            loaded = await load(await asyncio.shield(self._model))
        assert loaded
        return loaded

    async def read(self, plan: Plan, page_no: int) -> tuple[PageResult, Run]:
        source = plan.source(self._fleet.settings.password)
        async with self._fleet.documents.hold(source.path, plan.file.content) as document:
            while not self._posts:
                await anyio.sleep(SURVEY_SECONDS)
            post = min(self._posts.values(), key=lambda post: post.reading / post.capacity)
            post.reading += 1
            self._fleet.holders[document.name].add(post.actor)
            try:
                return await _result(post.actor.read.remote(source, document, page_no)), post.run
            except RayError as error:
                # The queue tries such a page again.
                cause = error.cause if isinstance(error, RayTaskError) else "its actor was lost"
                lost = PageResult(
                    plan.name, page_no, status="failed", stop_reason="crash", warnings=(str(cause),)
                )
                return lost, post.run
            finally:
                post.reading -= 1


async def _result(call: Any) -> Any:
    try:
        return await call
    except asyncio.CancelledError:
        with suppress(RayError):
            ray.cancel(call)
        raise
