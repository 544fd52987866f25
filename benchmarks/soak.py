"""Runs `edge-sdk kiosk` with four cameras and a broker on loopback, breaks them one by one, and reports what is lost.

Needs [dev], mosquitto and Linux. Exits 1 if an event is lost, a fault lasts, or memory grows by 5 MB after warm-up.
"""

import argparse
import csv
import io
import json
import os
import random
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
from typing import Any, NamedTuple

from benchmarks.memory import resident_mb
from edge_sdk.kiosk.event_csv import events_csv
from edge_sdk.shipped import SHIPPED_BUNDLE
from tests.servers import Broker, HttpCamera, KioskProcess, children_of, until

CAMERAS = 4
FAULT_SECONDS = 10
REST_SECONDS = 4
RECOVERY_SECONDS = 30
WARM_UP = 0.25  # of the run
ALLOWED_GROWTH_MB = 5
LEAST_MEDIAN_SECONDS = 100
WATCHED_PATHS = ("/api/state", "/metrics", "/cameras/camera1/live.jpg", "/cameras/camera1/blurred.jpg")

Step = Callable[[], object]


class Fault(NamedTuple):
    start: Step
    end: Step


def model_swap(model: Path) -> dict[str, Fault]:
    damage = partial(model.write_bytes, b"damaged")
    return {"bad bundle, then a good one": Fault(damage, partial(shutil.copy, SHIPPED_BUNDLE, model))}


def faults(cameras: list[HttpCamera], broker: Broker, kiosk: KioskProcess, model: Path) -> dict[str, Fault]:
    first, second, third, fourth = cameras

    def setting(camera: HttpCamera, name: str, value: object) -> Fault:
        usual = getattr(camera, name)
        return Fault(partial(setattr, camera, name, value), partial(setattr, camera, name, usual))

    def file_limit(size: int) -> Step:
        return partial(resource.prlimit, kiosk.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def kill_a_decoder() -> None:
        with suppress(ProcessLookupError):
            os.kill(children_of(kiosk.process)[0], signal.SIGKILL)

    return {
        "camera down": setting(first, "mode", "down"),
        "broker down": Fault(broker.stop, broker.start),
        "camera silent": setting(second, "mode", "silent"),
        "disk full": Fault(file_limit(0), file_limit(resource.RLIM_INFINITY)),
        "picture frozen": setting(third, "mode", "frozen"),
        **model_swap(model),
        "new frame size": setting(fourth, "size", (480, 640)),
        "decoder killed": Fault(kill_a_decoder, lambda: None),
    }


def faults_of(kiosk: KioskProcess) -> dict[str, str]:
    return json.loads(kiosk.get("/healthz").body)["faults"]


def run_doors(kiosk: KioskProcess, cameras: list[HttpCamera], rng: random.Random, seconds: int) -> list[float]:
    """Visitors come and go, and someone watches the pages. Returns the kiosk's memory at each second."""
    memory = []
    for _ in range(seconds):
        for camera in cameras:
            if camera.mode != "frozen":
                camera.label = rng.choice([camera.label, None, None, "mask", "no_mask", "incorrect_mask"])
        for path in WATCHED_PATHS:
            assert kiosk.get(path).status in (200, 204)
        time.sleep(1)
        memory.append(resident_mb(kiosk.process.pid))
    return memory


def soak(folder: Path, seconds: float, fps: int, swaps_only: bool) -> dict[str, Any]:
    rng = random.Random(0)
    memory: list[float] = []
    injected: Counter[str] = Counter()
    model = Path(shutil.copy(SHIPPED_BUNDLE, folder / "door.edge"))
    with ExitStack() as stack:
        cameras = [stack.enter_context(closing(HttpCamera(fps=fps))) for _ in range(1 if swaps_only else CAMERAS)]
        broker = stack.enter_context(closing(Broker(folder)))
        config = f'[model]\npath = "door.edge"\nthreads = 1\n[mqtt]\nhost = "127.0.0.1"\nport = {broker.port}\n'
        (folder / "kiosk.toml").write_text(config)
        urls = [camera.url for camera in cameras]
        kiosk = stack.enter_context(closing(KioskProcess(folder, *urls, "--config", "kiosk.toml")))

        plan = model_swap(model) if swaps_only else faults(cameras, broker, kiosk, model)
        deadline = time.monotonic() + seconds
        for name, fault in cycle(plan.items()):
            if time.monotonic() >= deadline:
                break
            injected[name] += 1
            fault.start()
            memory += run_doors(kiosk, cameras, rng, FAULT_SECONDS)
            fault.end()
            memory += run_doors(kiosk, cameras, rng, REST_SECONDS)
        with suppress(AssertionError):  # the report lists them
            until(lambda: not faults_of(kiosk), RECOVERY_SECONDS)
        lasting_faults = faults_of(kiosk)
        kiosk.process.terminate()
        exit_status = kiosk.wait()
        emitted = set(kiosk.values("id"))
        with suppress(AssertionError):  # the report counts what is missing
            until(lambda: kiosk.deliverable_ids <= broker.ids)
    rows = list(csv.DictReader(io.StringIO("".join(events_csv(folder / "events.sqlite")))))
    deliverable = kiosk.deliverable_ids | {row["id"] for row in rows if not row["door"]}
    stored = {row["id"] for row in rows}

    # Medians over one whole round of faults, just after warm-up and at the end.
    warm = memory[int(WARM_UP * len(memory)) :]
    round_seconds = max(len(plan) * (FAULT_SECONDS + REST_SECONDS), LEAST_MEDIAN_SECONDS)
    growth = median(warm[-round_seconds:]) - median(warm[:round_seconds])
    return {
        "exit_status": exit_status,
        "faults": injected,
        "lasting_faults": lasting_faults,
        "states": Counter(kiosk.values("state")),
        "events": len(emitted),
        "not_stored": len(emitted - stored),
        "not_delivered": len(deliverable - broker.ids),
        "delivered_twice": len(broker.received) - len(broker.ids),
        "memory_mb_by_minute": [round(median(memory[start : start + 60]), 1) for start in range(0, len(memory), 60)],
        "growth_mb": round(growth, 1),
    }


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--fps", type=int, default=10, help="of each camera")
    parser.add_argument("--swaps-only", action="store_true", help="one camera, and no fault but the bundle's")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        report = soak(Path(folder), 60 * arguments.minutes, arguments.fps, arguments.swaps_only)
    print(json.dumps(report, indent=1))
    lost_events = report["not_stored"] or report["not_delivered"]
    leaked = report["growth_mb"] >= ALLOWED_GROWTH_MB
    broken = report["exit_status"] or report["lasting_faults"]
    return 1 if broken or lost_events or leaked else 0


if __name__ == "__main__":
    sys.exit(main())
