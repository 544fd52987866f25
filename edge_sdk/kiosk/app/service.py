"""Runs a whole kiosk until it is told to stop, and keeps systemd informed."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from edge_sdk.errors import EdgeSdkError
from edge_sdk.kiosk.app import memory
from edge_sdk.kiosk.app.config import Config
from edge_sdk.kiosk.app.health import Health
from edge_sdk.kiosk.app.model_file import ModelFile
from edge_sdk.kiosk.app.outputs import Outputs
from edge_sdk.kiosk.app.web.server import WebServer
from edge_sdk.kiosk.camera import OFFLINE
from edge_sdk.kiosk.event import Event
from edge_sdk.kiosk.event_log import EventLog
from edge_sdk.kiosk.kiosk import Kiosk

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


def run_kiosk(config: Config, on_event: Callable[[Event], object]) -> None:
    """Returns on SIGTERM, SIGHUP or Ctrl-C, or when every source is a file that has ended."""
    memory.share_one_heap()
    with ExitStack() as stack:
        for number in _stop_signals():
            previous_handler = signal.signal(number, _interrupt_once)
            stack.callback(signal.signal, number, previous_handler)
        stack.enter_context(suppress(KeyboardInterrupt))

        events = stack.enter_context(EventLog(**config.events.model_dump(), delivering=bool(config.mqtt)))
        outputs = stack.enter_context(Outputs(config, events))
        web = WebServer(config)
        model = ModelFile(config.model.path, state_folder=events.path.parent)
        callbacks = [outputs.on_event, web.on_event, on_event]
        kiosk = model.start(lambda path: stack.enter_context(_make_kiosk(config, path, events, callbacks)))
        outputs.follow(kiosk)
        devices = {name: camera.camera_source().device for name, camera in config.cameras.items()}
        health = Health(kiosk, events, outputs, model, devices)
        port = stack.enter_context(web.serving(health))
        host = f"[{config.web.host}]" if ":" in config.web.host else config.web.host
        log.info("Running on %s, at http://%s:%d/ for the door and /operator for staff", kiosk.backend, host, port)
        threading.Thread(target=model.follow, args=[kiosk], name="model", daemon=True).start()

        _notify_systemd("READY=1")
        stack.callback(_notify_systemd, "STOPPING=1")
        _supervise(health)
        failures = [status.detail for status in kiosk.status.values() if status.state == OFFLINE]
        if failures:
            raise EdgeSdkError("; ".join(failures))


def _stop_signals() -> list[signal.Signals]:
    """A terminal that closes sends SIGHUP, which `nohup` asks to ignore."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        return [signal.SIGTERM, signal.SIGINT]
    return [signal.SIGTERM, signal.SIGINT, signal.SIGHUP]


def _interrupt_once(*_: object) -> None:
    """A second signal must not cut short the closing of a door."""
    for number in _stop_signals():
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _make_kiosk(config: Config, model: Path, events: EventLog, callbacks: list[Callable[[Event], object]]) -> Kiosk:
    return Kiosk(
        {name: camera.camera_source() for name, camera in config.cameras.items()},
        model,
        rules=config.rules,
        event_log=events,
        callbacks=callbacks,
        timeout=config.timeout,
        paced=True,
        check_classes=config.texts.check,
        **config.model.options,
    )


def _supervise(health: Health) -> None:
    """Until the kiosk finishes, feed systemd's watchdog and give freed memory back to the system."""
    while not health.kiosk.finished.wait(_POLL_SECONDS):
        if health.working:
            _notify_systemd("WATCHDOG=1")
        memory.return_freed_memory()


def _notify_systemd(message: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    if address.startswith("@"):  # an abstract socket
        address = "\0" + address.removeprefix("@")
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
        link.sendto(message.encode(), socket.MSG_DONTWAIT, address)
