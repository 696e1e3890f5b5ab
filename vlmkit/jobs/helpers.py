"""Helper processes, which render, tile, parse and write.

PDFium is not thread-safe and can crash, and this work would keep the interpreter from the thread
that feeds the device. The standard pools and anyio's run the caller's main module again, which a
plain script that calls `vlmkit.convert` does not survive.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import anyio
from anyio.lowlevel import RunVar

from vlmkit.errors import InputError, VlmkitError, plain_errors

S = TypeVar("S")
T = TypeVar("T")
PAGE_SECONDS = 300
"""How long a helper may take to open a file, or over one page."""
TURN_SECONDS = 5
"""How long a pool waits for the helpers that other pools are using, before it starts another."""


class HelperDiedError(VlmkitError):
    """The input crashed it, or something else killed it."""


class Helper:
    """A process that runs one function at a time, and ends when it is dropped."""

    def __init__(self, *modules: str) -> None:
        """It starts by importing these modules."""
        paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=1 << 20,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"},
        )
        self.kill = weakref.finalize(self, _end, process)

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        timer, started = threading.Timer(seconds or 0, self._process.kill), time.monotonic()
        timer.daemon = True
        try:
            if seconds:
                timer.start()
            pickle.dump((function, arguments), requests, protocol=5)
            requests.flush()
            value, error = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError) as failure:
            self.kill()
            if seconds and time.monotonic() - started >= seconds:
                raise InputError(f"it took more than {seconds:g} seconds") from None
            code = self._process.returncode
            raise HelperDiedError(f"the process that handled it died (status {code})") from failure
        finally:
            timer.cancel()
        if error:
            raise error
        return cast(T, value)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None


class Helpers:
    """The helpers at rest. Each takes seconds to import its libraries, so all users share them."""

    def __init__(self) -> None:
        self._idle: list[Helper] = []

    @classmethod
    def shared(cls) -> "Helpers":
        """Its processes end when the last user drops it."""
        return _by_process.setdefault(os.getpid(), cls())

    @classmethod
    @contextmanager
    def head_start(cls) -> Iterator[None]:
        """Have a helper import its libraries on a spare core, while the caller imports its own."""
        helpers = cls.shared()
        helpers._idle.append(Helper("vlmkit.jobs.tasks"))
        yield

    @contextmanager
    def borrow(self) -> Iterator[Helper]:
        try:
            helper = self._idle.pop()
        except IndexError:
            helper = Helper()
        try:
            yield helper
        except VlmkitError:
            raise
        except BaseException:  # cancelled or interrupted, with a reply still to come
            helper.kill()
            raise
        finally:
            if helper.is_alive:
                self._idle.append(helper)

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        with self.borrow() as helper:
            return helper.call(function, *arguments, seconds=seconds)


_by_process = weakref.WeakValueDictionary[int, Helpers]()
_turns = RunVar[anyio.CapacityLimiter]("turns")


@asynccontextmanager
async def _take_turn(size: int) -> AsyncIterator[None]:
    """Let a loop's pools get by on the largest one's helpers, as each takes over 100 MB."""
    turns = _turns.get(None) or anyio.CapacityLimiter(size)
    turns.total_tokens = max(turns.total_tokens, size)
    _turns.set(turns)
    with anyio.move_on_after(TURN_SECONDS) as waiting:
        await turns.acquire()
    try:
        yield
    finally:
        if not waiting.cancelled_caught:
            turns.release()


class HelperPool:
    """Runs up to `size` functions at once, starting helpers as they are needed."""

    def __init__(self, size: int) -> None:
        self.size, self._helpers = size, Helpers.shared()
        self._slots = anyio.Semaphore(size)
        self._threads = anyio.CapacityLimiter(math.inf)

    async def run(
        self, function: Callable[..., T], *arguments: Any, seconds: float | None = None
    ) -> T:
        async with self._slots, _take_turn(self.size):
            with self._helpers.borrow() as helper:
                call = partial(helper.call, function, *arguments, seconds=seconds)
                return await anyio.to_thread.run_sync(
                    call, abandon_on_cancel=True, limiter=self._threads
                )

    async def map(self, work: Callable[[S], Awaitable[T]], items: Sequence[S]) -> list[T]:
        """Await `work`, which uses this pool, for as many items at once as it has helpers."""
        results: dict[int, T] = {}
        waiting = enumerate(items)

        async def serve() -> None:
            for index, item in waiting:
                results[index] = await work(item)

        with plain_errors():
            async with anyio.create_task_group() as group:
                for _ in range(self.size):
                    group.start_soon(serve)
        return [results[index] for index in range(len(items))]


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _serve() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # the parent decides what they mean
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's prints must not mix with the replies
    for module in sys.argv[1:]:
        import_module(module)
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        reply: tuple[Any, Exception | None]
        try:
            reply = function(*arguments), None
        except VlmkitError as error:
            reply = None, error
        except Exception as error:
            reply = None, VlmkitError(f"{type(error).__name__}: {error}")
        try:
            pickle.dump(reply, replies, protocol=5)
            replies.flush()
        except BrokenPipeError:
            os._exit(0)  # the parent is gone
        del arguments, reply


if __name__ == "__main__":
    _serve()
