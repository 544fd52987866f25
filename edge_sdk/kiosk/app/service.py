"""Runs a whole kiosk until it is told to stop, and keeps systemd informed."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from edge_sdk.errors import EdgeSdkError
from edge_sdk.kiosk.app.config import WORDING, Config
from edge_sdk.kiosk.app.health import Health
from edge_sdk.kiosk.app.mqtt import Publisher
from edge_sdk.kiosk.app.web import make_app, serving
from edge_sdk.kiosk.camera import OFFLINE
from edge_sdk.kiosk.event import Event
from edge_sdk.kiosk.event_log import EventLog
from edge_sdk.kiosk.gate import Rules
from edge_sdk.kiosk.kiosk import Kiosk
from edge_sdk.runtime.machine import glibc

log = logging.getLogger(__name__)

_BEAT_SECONDS = 0.5


def run_kiosk(config: Config, on_event: Callable[[Event], object]) -> None:
    """Returns on SIGTERM or Ctrl-C, or when every source is a file that has ended."""
    rules = {name: camera.over(config.gate.over(Rules())) for name, camera in config.cameras.items()}
    model, stamp = config.model, _stamp(config.model.path)
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        stack.enter_context(suppress(KeyboardInterrupt))
        events = stack.enter_context(EventLog(**config.events.model_dump(), delivering=bool(config.mqtt)))
        publisher = stack.enter_context(Publisher(events, config.mqtt)) if config.mqtt else None
        sources = {name: camera.source for name, camera in config.cameras.items()}
        options: dict[str, Any] = {
            "timeout": config.timeout,
            "paced": True,
            "device": model.device,
            "threads": model.threads,
        }
        kiosk = stack.enter_context(
            Kiosk(sources, model.path, rules=rules, event_log=events, callbacks=[on_event], **options)
        )
        if unknown := set(config.wording) - {*WORDING, *kiosk.classes}:
            raise EdgeSdkError(f"wording.{unknown.pop()}: the keys are {', '.join(WORDING)} and the model's classes")
        health = Health(kiosk, events, publisher)
        port = stack.enter_context(serving(make_app(health, config.web, WORDING | config.wording, rules), config.web))
        host = f"[{config.web.host}]" if ":" in config.web.host else config.web.host
        log.info("Running on %s, at http://%s:%d/ for the door and /operator for staff", kiosk.backend, host, port)
        if model.path:
            threading.Thread(target=_follow_model, args=(kiosk, model.path, stamp), name="model", daemon=True).start()

        _notify("READY=1")
        stack.callback(_notify, "STOPPING=1")
        library = glibc()
        while not kiosk.finished.wait(_BEAT_SECONDS):
            if health.working:
                _notify("WATCHDOG=1")
            if library:  # or each thread's heap keeps what an old model or an old frame size once needed
                library.malloc_trim(0)
        if broken := [status.detail for status in kiosk.status.values() if status.state == OFFLINE]:
            raise EdgeSdkError("; ".join(broken))


def _follow_model(kiosk: Kiosk, path: Path, loaded: object) -> None:
    """Swap in the file at `path` whenever it has changed and then stayed the same for a beat: its copying is over."""
    seen = loaded
    while not kiosk.finished.wait(_BEAT_SECONDS):
        before, seen = seen, _stamp(path)
        if seen and seen == before != loaded:
            loaded = seen
            with suppress(EdgeSdkError):  # an event reports it
                kiosk.swap(path)


def _stamp(path: Path | None) -> tuple[int, int, int] | None:
    with suppress(OSError):
        if path:
            status = path.stat()
            return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _notify(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)
