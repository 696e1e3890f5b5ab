"""One helper process, and the loop that runs inside it.

PDFium is not thread-safe and can crash, and its work would keep the interpreter lock from the
thread that feeds the device. The standard pools and anyio's run the caller's main module again,
which a plain script that calls `vlmkit.convert` does not survive.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any, BinaryIO, TypeVar, cast

from vlmkit.errors import CrashError, InputError, VlmkitError, describe

T = TypeVar("T")
RECEIVED = b"."
PIPE_BYTES = 1 << 18
"""Replies carry pixels. Linux allows a user 64 MB of pipes, which this makes 200 helpers."""


class Helper:
    """A process that runs one function at a time, and ends when it is dropped."""

    def __init__(self, *modules: str) -> None:
        """It starts by importing these modules."""
        self._start(*modules)
        _helpers.add(self)

    def _start(self, *modules: str) -> None:
        paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *modules],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"},
        )
        assert process.stdin and process.stdout
        self._requests, self._replies = process.stdin, process.stdout
        self.kill = weakref.finalize(self, _end, process)
        _enlarge(self._replies)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        request = pickle.dumps((function, arguments), protocol=5)
        # A helper that was killed while idle says nothing about this request.
        if not self._send(request) and self.kill.alive:
            self.kill()
            self._start()
            self._send(request)
        timer, started = threading.Timer(seconds or 0, self._process.kill), time.monotonic()
        timer.daemon = True
        try:
            if seconds:
                timer.start()
            value, error = pickle.load(self._replies)
        except (EOFError, OSError, pickle.UnpicklingError) as failure:
            self.kill()
            if seconds and time.monotonic() - started >= seconds:
                raise InputError(f"it took more than {seconds:g} seconds") from None
            code = self._process.returncode
            raise CrashError(f"the process that handled it died (status {code})") from failure
        finally:
            timer.cancel()
        if error:
            raise error
        return cast(T, value)

    def _send(self, request: bytes) -> bool:
        with suppress(OSError):
            pickle.dump(request, self._requests, protocol=5)
            self._requests.flush()
            return self._replies.read(1) == RECEIVED
        return False

    def disown(self) -> None:
        """In a forked child, leave the process and its pipes to the parent."""
        self.kill.detach()
        with Path(os.devnull).open("r+b") as nothing:
            for pipe in (self._requests, self._replies):
                os.dup2(nothing.fileno(), pipe.fileno(), inheritable=False)


_helpers = weakref.WeakSet[Helper]()


def _disown_all() -> None:
    for helper in _helpers:
        helper.disown()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_all)


def _enlarge(pipe: IO[bytes]) -> None:
    if sys.platform == "linux":
        import fcntl

        # Past the user's allowance this is refused, and the pipe is only slower.
        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _listen(requests: BinaryIO, replies: BinaryIO, inbox: SimpleQueue[bytes]) -> None:
    """End the process as soon as its parent is gone, so that no orphan goes on writing files."""
    try:
        while True:
            request = pickle.load(requests)
            replies.write(RECEIVED)
            replies.flush()
            inbox.put(request)
    finally:
        os._exit(0)


def _answer(request: bytes) -> tuple[Any, Exception | None]:
    try:
        function, arguments = pickle.loads(request)
        return function(*arguments), None
    except VlmkitError as error:
        return None, error
    except Exception as error:
        # Libraries' errors do not all survive pickling, and no traceback does.
        unexpected = VlmkitError(describe(error))
        unexpected.add_note(traceback.format_exc())
        return None, unexpected


def _serve() -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # the parent decides what they mean
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Libraries must neither read the requests nor print among the replies.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests, replies, inbox), daemon=True).start()
    gc.disable()  # imports make many objects and little garbage
    for module in sys.argv[1:]:
        import_module(module)
    gc.freeze()
    gc.enable()
    with suppress(BrokenPipeError):
        while True:
            modules = len(sys.modules)
            pickle.dump(_answer(inbox.get()), replies, protocol=5)
            replies.flush()
            if len(sys.modules) > modules:
                gc.freeze()  # the collector would go over the libraries' objects on every page
    os._exit(0)


if __name__ == "__main__":
    _serve()
