"""Helper processes, which render, tile, parse and write.

PDFium is not thread-safe and can crash, and this work would keep the interpreter from the thread
that feeds the device. The standard pools and anyio's run the caller's main module again, which a
plain script that calls `vlmkit.convert` does not survive.
"""

import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from vlmkit.errors import VlmkitError

T = TypeVar("T")


class Helper:
    """A process that runs one function at a time, and ends when it is dropped."""

    def __init__(self) -> None:
        paths = [str(Path(__file__).parents[2]), *filter(None, sys.path)]
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pipesize=1 << 20,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths), "OPENBLAS_NUM_THREADS": "1"},
        )
        self.kill = weakref.finalize(self, _end, process)

    def call(self, function: Callable[..., T], *arguments: Any) -> T:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            pickle.dump((function, arguments), requests, protocol=5)
            requests.flush()
            value, error = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError) as failure:
            self.kill()
            code = self._process.returncode
            raise VlmkitError(f"the process that handled it died (status {code})") from failure
        if error:
            raise error
        return cast(T, value)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    requests, replies = os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's prints must not mix with the replies
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        reply: tuple[Any, Exception | None]
        try:
            reply = function(*arguments), None
        except VlmkitError as error:
            reply = None, error
        except Exception as error:
            reply = None, VlmkitError(f"{type(error).__name__}: {error}")
        pickle.dump(reply, replies, protocol=5)
        replies.flush()
        del arguments, reply


if __name__ == "__main__":
    _serve()
