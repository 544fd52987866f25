"""Runs `edge-sdk kiosk` with four cameras and a broker on loopback, breaks them in turn, and sees what is lost.

Needs [dev], mosquitto and Linux. Exits 1 if an event is lost or the kiosk's memory grows by 5 MB after warm-up.
"""

import argparse
import csv
import io
import json
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from statistics import median
from typing import Any

from edge_sdk.kiosk.event_store import csv_chunks
from edge_sdk.shipped import SHIPPED_BUNDLE
from tests.servers import Broker, HttpCamera, KioskProcess, children_of, until

FAULT_SECONDS, REST_SECONDS = 10, 4
WARM_UP = 0.25  # of the run
ALLOWED_GROWTH_MB = 5

Step = Callable[[], object]


def faults(cameras: list[HttpCamera], broker: Broker, kiosk: KioskProcess, model: Path) -> dict[str, tuple[Step, Step]]:
    """What starts each fault, and what ends it."""

    def setting(index: int, name: str, *values: object) -> tuple[Step, Step]:
        return partial(setattr, cameras[index], name, values[0]), partial(setattr, cameras[index], name, values[1])

    def file_limit(size: int) -> Step:
        return partial(resource.prlimit, kiosk.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def kill_a_decoder() -> None:
        with suppress(ProcessLookupError):
            os.kill(children_of(kiosk.process)[0], signal.SIGKILL)

    return {
        "camera down": setting(0, "mode", "down", "live"),
        "broker down": (broker.stop, broker.start),
        "camera silent": setting(1, "mode", "silent", "live"),
        "disk full": (file_limit(0), file_limit(resource.RLIM_INFINITY)),
        "picture frozen": setting(2, "mode", "frozen", "live"),
        "bad bundle, then a good one": (
            partial(model.write_bytes, b"damaged"),
            partial(shutil.copy, SHIPPED_BUNDLE, model),
        ),
        "new frame size": setting(3, "size", (480, 640), (640, 360)),
        "decoder killed": (kill_a_decoder, lambda: None),
    }


def resident_mb(pid: int) -> float:
    """Less the pages of libraries, which the kernel drops and reads back as it likes, and so could hide a leak."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def soak(folder: Path, seconds: float, fps: int) -> dict[str, Any]:
    with ExitStack() as stack:
        cameras = [stack.enter_context(closing(HttpCamera(fps=fps))) for _ in range(4)]
        broker, model = (
            stack.enter_context(closing(Broker(folder))),
            Path(shutil.copy(SHIPPED_BUNDLE, folder / "door.edge")),
        )
        (folder / "kiosk.toml").write_text(
            f'[model]\npath = "door.edge"\nthreads = 1\n[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}'
        )
        kiosk = stack.enter_context(
            closing(KioskProcess(folder, *(camera.url for camera in cameras), "--config", "kiosk.toml"))
        )
        rng, began, memory = random.Random(0), time.monotonic(), []
        injected: Counter[str] = Counter()

        def live_for(duration: int) -> None:
            for _ in range(duration):  # visitors come and go, and someone watches the pages
                for camera in (camera for camera in cameras if camera.mode != "frozen"):
                    camera.label = rng.choice([camera.label, None, None, "mask", "no_mask", "incorrect_mask"])
                for path in ("/api/state", "/metrics", "/cameras/camera1/live.jpg", "/cameras/camera2/blurred.jpg"):
                    assert kiosk.get(path)[0] in (200, 204)
                time.sleep(1)
                memory.append(resident_mb(kiosk.process.pid))

        plan = faults(cameras, broker, kiosk, model)
        for name, (start, end) in cycle(plan.items()):
            if time.monotonic() - began >= seconds:
                break
            injected[name] += 1
            start()
            live_for(FAULT_SECONDS)
            end()
            live_for(REST_SECONDS)
        until(lambda: not json.loads(kiosk.get("/healthz")[1])["faults"], 60)
        kiosk.process.terminate()
        status, emitted = kiosk.wait(), set(kiosk.values("id"))
        with suppress(AssertionError):
            until(lambda: emitted <= broker.ids)
        stored = {row["id"] for row in csv.DictReader(io.StringIO("".join(csv_chunks(folder / "events.sqlite"))))}

    # Medians over one whole round of faults, just after warm-up and at the end.
    warm, window = memory[int(WARM_UP * len(memory)) :], len(plan) * (FAULT_SECONDS + REST_SECONDS)
    return {
        "exit_status": status,
        "faults": injected,
        "states": Counter(kiosk.values("state")),
        "events": len(emitted),
        "not_stored": len(emitted - stored),
        "not_delivered": len((emitted | stored) - broker.ids),
        "delivered_twice": len(broker.received) - len(broker.ids),
        "memory_mb_by_minute": [round(median(memory[start : start + 60]), 1) for start in range(0, len(memory), 60)],
        "growth_mb": round(median(warm[-window:]) - median(warm[:window]), 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--fps", type=int, default=10, help="of each camera")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report = soak(Path(folder), 60 * arguments.minutes, arguments.fps)
    print(json.dumps(report, indent=1))
    return bool(
        report["exit_status"]
        or report["not_stored"]
        or report["not_delivered"]
        or report["growth_mb"] >= ALLOWED_GROWTH_MB
    )


if __name__ == "__main__":
    sys.exit(main())
