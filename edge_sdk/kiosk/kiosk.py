"""Cameras, one detector and a gate for each camera, running until closed."""

import re
import threading
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from time import monotonic
from typing import Any, NamedTuple, Protocol

from edge_sdk.errors import EdgeSdkError, InferenceError
from edge_sdk.files import PathLike
from edge_sdk.kiosk.app.timed_waits import safe_from_clock_changes
from edge_sdk.kiosk.attention import needed_side
from edge_sdk.kiosk.camera import Camera
from edge_sdk.kiosk.camera_source import FILE, CameraSource
from edge_sdk.kiosk.event import Event
from edge_sdk.kiosk.frame_source import SimulatedSource
from edge_sdk.kiosk.listeners import Inbox, deliver
from edge_sdk.kiosk.rules import Rules
from edge_sdk.kiosk.shared_detector import ClassCheck, Shapes, SharedDetector
from edge_sdk.kiosk.station import MODEL_FAULT, CameraStation, Job, Status, View
from edge_sdk.runtime.backend import Model

CAMERA_NAME = re.compile(r"\w[\w-]{0,63}")  # it stands in URLs, MQTT topics and metrics

_TICK_SECONDS = 0.1
_WATCHDOG_SECONDS = 0.2
_FAREWELL_SECONDS = 2.0
_LONGEST_BUILD_SECONDS = 3600
_BUILDING = "the model is being prepared for a camera's frames, which can take minutes on a GPU"
_HUNG = "the model does not answer"

Source = int | PathLike | CameraSource | SimulatedSource


class EventSink(Protocol):
    """An `EventLog`, or anything else that takes events at once and never raises."""

    def append(self, events: Sequence[Event]) -> None: ...


class _Wait(NamedTuple):
    """The loop is inside the detector."""

    cause: str
    started: float
    started_by_station: dict[CameraStation, float]  # each has a clock of its own


class Kiosk:
    """Starts at `with`. Iterate over it for its events, with `for` or `async for`, or pass callbacks.

    Args:
        cameras: each camera's name, and its source as `Camera` takes it, or a scene of the simulator.
        model: as `Detector` takes it; `detector_options`, such as `device`, go there too.
        rules: for all cameras, or by name.
        event_log: is given each event before any listener is.
        callbacks: each runs on a thread of its own, so one that is slow or raises stops nothing else.
        timeout, paced: as for `Camera`.
        check_classes: is given each model's classes, and raises EdgeSdkError to refuse it.
    """

    def __init__(
        self,
        cameras: Mapping[str, Source],
        model: PathLike | Model | None = None,
        *,
        rules: Rules | Mapping[str, Rules] | None = None,
        event_log: EventSink | None = None,
        callbacks: Sequence[Callable[[Event], object]] = (),
        timeout: float = 3,
        paced: bool = False,
        check_classes: ClassCheck | None = None,
        **detector_options: Any,
    ) -> None:
        _check_names(cameras)
        self._sources = dict(cameras)
        self._rules = _rules_by_camera(rules, list(cameras))
        self._model = model
        self._timeout = timeout
        self._paced = paced
        self._log = event_log
        self._check_classes = check_classes
        self._detector_options = detector_options

        self._inbox = Inbox()  # for those who iterate
        self._callbacks = {Inbox(): callback for callback in callbacks}
        self._stations: dict[str, CameraStation] = {}
        self._owned = ExitStack()
        self._wake = threading.Event()
        self._stopping = threading.Event()
        self._deciding = threading.RLock()  # held while a station changes and its events go out, to keep their order
        self._wait: _Wait | None = None
        self._failure: Exception | None = None
        self._started = False

        self.verdicts: Counter[tuple[str | None, str]] = Counter()  # by camera and verdict, revisions included
        self.heartbeat = monotonic()  # when the loop was last known to be well
        self.finished = threading.Event()  # every source was a file and has ended, or the kiosk has stopped

    def __enter__(self) -> "Kiosk":
        if self._started:
            raise EdgeSdkError("a kiosk runs once: make another")
        with ExitStack() as owned:
            owned.enter_context(safe_from_clock_changes())
            detector = SharedDetector(
                self._model, self._detector_options, list(self._rules.values()), self._check_classes
            )
            self._detector = owned.enter_context(closing(detector))
            for name in self._sources:
                self._stations[name] = self._open_station(name)
                owned.callback(self._stations[name].camera.close)
            for inbox, callback in self._callbacks.items():
                owned.callback(_start_thread(deliver, inbox, callback).join, _FAREWELL_SECONDS)
            self.heartbeat = monotonic()
            owned.callback(_start_thread(self._watch_loop).join)
            owned.callback(_start_thread(self._run).join)
            self._owned = owned.pop_all()
            self._started = True
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Shut every door, and stop. Raises whatever stopped the kiosk before, if anything did."""
        self._stopping.set()
        self._wake.set()
        self._stop_stations()  # now, since the loop may be waiting for the detector
        self._owned.close()
        failure = self._failure
        self._failure = None
        if failure:
            raise failure

    def __iter__(self) -> Iterator[Event]:
        self._check_started()
        return iter(self._inbox)

    def __aiter__(self) -> AsyncIterator[Event]:
        self._check_started()
        return aiter(self._inbox)

    @property
    def backend(self) -> str:
        return self._detector.current.backend

    @property
    def gpu_fault(self) -> str | None:
        """Why the model runs on the CPU although there is a GPU, if it does."""
        return self._detector.current.gpu_fault

    @property
    def classes(self) -> tuple[str, ...]:
        return self._detector.current.classes

    @property
    def input_shapes(self) -> Shapes:
        """By camera: the shape of the part of its frames that the detector sees, once one has come."""
        return self._detector.shapes

    @property
    def status(self) -> dict[str, Status]:
        """By camera, as of now. Hold a door open only while its `door` is "pass"."""
        return {name: station.status for name, station in self._stations.items()}

    def view(self, camera: str) -> View | None:
        """The camera's latest picture and who is in it, or None if the camera is not online, or has stalled."""
        self._check_started()
        if camera not in self._stations:
            raise EdgeSdkError(f"there is no camera {camera!r}: the cameras are {list(self._stations)}")
        return self._stations[camera].view

    def swap(self, model: PathLike | Model) -> None:
        """Load and test another model while the present one runs on, then change between two frames."""
        self._check_started()
        try:
            self._detector.swap(model)
        except EdgeSdkError as error:
            self._emit([Event(None, state="model_refused", detail=str(error))])
            raise
        self._emit([Event(None, state="model_swapped", detail=self.backend)])

    def _check_started(self) -> None:
        if not self._started:
            raise EdgeSdkError("the kiosk has not started: use it in a `with` block")

    def _open_station(self, name: str) -> CameraStation:
        source = self._sources[name]
        rules = self._rules[name]
        if isinstance(source, SimulatedSource):
            simulated = source.open_camera(self._wake.set)
            return CameraStation(name, simulated, rules, clock=simulated.clock)
        try:
            if not isinstance(source, CameraSource):
                source = CameraSource(source)
            is_file = source.kind() == FILE  # whose boxes stay in the pixels of the video itself
            camera = Camera(
                source,
                timeout=self._timeout,
                paced=self._paced,
                min_side=None if is_file else needed_side(rules, self._detector.current.spec.sizes),
                empty_frame=self._detector.empty_frame,
                on_change=self._wake.set,
            )
        except EdgeSdkError as error:
            raise EdgeSdkError(f"camera {name}: {error}") from None
        return CameraStation(name, camera, rules, paced=self._paced)

    def _run(self) -> None:
        stations = list(self._stations.values())
        try:
            while not self._stopping.is_set():
                self._wake.clear()
                ended = all(station.camera.finished for station in stations)
                if jobs := self._poll():
                    self._judge(jobs)
                if all(station.state != MODEL_FAULT for station in stations):
                    self.heartbeat = monotonic()
                if ended:
                    return
                self._wake.wait(_TICK_SECONDS)
        except Exception as error:
            self._failure = error
        finally:
            self._stop_stations()
            for inbox in (self._inbox, *self._callbacks):
                inbox.close()
            self.finished.set()

    def _poll(self) -> dict[CameraStation, Job]:
        jobs = {}
        with self._deciding:
            for station in self._stations.values():
                job, events = station.poll()
                self._emit(events)
                if job:
                    jobs[station] = job
        return jobs

    def _judge(self, jobs: dict[CameraStation, Job]) -> None:
        frames = {station.name: job.pixels for station, job in jobs.items()}
        try:
            if not self._detector.is_ready_for(frames):
                self._prepare(jobs)
            self._start_waiting(_HUNG)
            found = self._detector.detect(list(frames.values()))
        except InferenceError as error:
            with self._deciding:
                for station in jobs:
                    self._emit(station.enter(MODEL_FAULT, str(error)))
            return
        finally:
            self._wait = None
        with self._deciding:
            for (station, job), faces in zip(jobs.items(), found, strict=True):
                self._emit(station.judge(job, faces))

    def _prepare(self, jobs: dict[CameraStation, Job]) -> None:
        """Build any engine that these frames need. A live frame that grows old meanwhile will count for nothing."""
        with self._deciding:
            for station in jobs:
                station.explain_start(_BUILDING)
        self._start_waiting(_BUILDING)
        self._detector.prepare_for({station.name: job.pixels for station, job in jobs.items()})
        with self._deciding:
            for station in self._stations.values():
                station.excuse_pause()

    def _start_waiting(self, cause: str) -> None:
        self._wait = _Wait(cause, monotonic(), {station: station.clock() for station in self._stations.values()})

    def _watch_loop(self) -> None:
        """The loop cannot shut a door while it waits for the detector, so this thread does."""
        while not self.finished.wait(_WATCHDOG_SECONDS):
            with self._deciding:
                wait = self._wait
                if wait is None:
                    continue
                if wait.cause == _BUILDING and monotonic() - wait.started < _LONGEST_BUILD_SECONDS:
                    self.heartbeat = monotonic()
                for station, started in wait.started_by_station.items():
                    self._emit(station.wait_for_detector(started, wait.cause))

    def _stop_stations(self) -> None:
        with self._deciding:
            for station in self._stations.values():
                self._emit(station.stop())

    def _emit(self, events: list[Event]) -> None:
        if not events:
            return
        with self._deciding:
            if self._log:
                self._log.append(events)
            for event in events:
                if event.verdict:
                    self.verdicts[event.camera, event.verdict] += 1
                for inbox in (self._inbox, *self._callbacks):
                    inbox.put(event)


def _check_names(cameras: object) -> None:
    names = list(cameras) if isinstance(cameras, Mapping) else []
    if not names or not all(CAMERA_NAME.fullmatch(str(name)) for name in names):
        raise EdgeSdkError('cameras maps names of letters, digits, _ and - to sources, such as {"door": 0}')


def _rules_by_camera(rules: Rules | Mapping[str, Rules] | None, names: list[str]) -> dict[str, Rules]:
    if not isinstance(rules, Mapping):
        return dict.fromkeys(names, rules or Rules())
    if unknown := set(rules) - set(names):
        raise EdgeSdkError(f"there are rules for {sorted(unknown)}, but no such camera")
    return {name: rules.get(name, Rules()) for name in names}


def _start_thread(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, name="kiosk", daemon=True)
    thread.start()
    return thread
