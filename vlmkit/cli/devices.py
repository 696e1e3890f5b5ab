"""Working one queue on several local devices, with a process for each."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

import anyio

from vlmkit.cli.terminal import log
from vlmkit.engine.device import require_device
from vlmkit.engine.gpus import find_gpus
from vlmkit.errors import SetupError, VlmkitError, plain_errors
from vlmkit.settings import Settings, load_settings

MOST_RESTARTS = 20


def split_devices(option: str) -> list[str]:
    """`cuda:all` or a list. All are checked before any starts."""
    devices = [name.strip() for name in option.split(",")]
    if devices == ["cuda:all"]:
        devices = [f"cuda:{gpu.index}" for gpu in find_gpus()] or ["cuda"]
    gpus = [name if ":" in name else "cuda:0" for name in devices if name != "cpu"]
    if "auto" in devices or len(set(gpus)) < len(gpus):
        raise SetupError(f"--device {option}: name each GPU once, as in cuda:0,cuda:1")
    for name in devices:
        require_device(load_settings(device=name))
    return devices


async def work_on_devices(devices: Sequence[str], settings: Settings, *, until_empty: bool) -> None:
    """The processes share the queue's file as any workers do, and split the cores."""
    given = {
        "queue": settings.queue,
        "threads": max(1, settings.cores // len(devices)),
        "page_deadline": settings.page_deadline,
        "password": settings.password and settings.password.get_secret_value(),
    }
    variables = os.environ | {f"VLMKIT_{k.upper()}": str(v) for k, v in given.items() if v}
    command = [
        sys.executable,
        "-P",
        "-m",
        "vlmkit",
        "queue",
        "work",
        *["--until-empty"] * until_empty,
    ]
    with plain_errors():
        async with anyio.create_task_group() as group:
            for device in devices:
                group.start_soon(_keep_running, [*command, "--device", device], variables)


async def _keep_running(command: list[str], variables: dict[str, str]) -> None:
    device = command[-1]
    for _ in range(MOST_RESTARTS):
        # Through a pipe, the process draws no progress bar of its own.
        async with await anyio.open_process(
            command, stdin=subprocess.DEVNULL, stdout=None, env=variables
        ) as process:
            try:
                assert process.stderr
                rest = b""
                async for chunk in process.stderr:
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in lines:
                        log.info("%s: %s", device, line.decode(errors="replace").rstrip())
                status = await process.wait()
            finally:
                with anyio.move_on_after(10, shield=True), suppress(ProcessLookupError):
                    process.send_signal(signal.SIGTERM)  # so that it frees its pages
                    await process.wait()
        if status == 2:
            raise SetupError(f"the worker on {device} could not start")
        if status in (0, 1, 130):
            return
        log.warning("the worker on %s died (status %d); starting another", device, status)
    raise VlmkitError(f"the worker on {device} died {MOST_RESTARTS} times")
