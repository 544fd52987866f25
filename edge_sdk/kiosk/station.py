"""One camera's place at a door: its health, its gate, and what a screen should show for it."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

import numpy as np

from edge_kernels.arrays import Pixels
from edge_sdk.detections import Detections
from edge_sdk.kiosk.attention import Attention, Region, zone_region
from edge_sdk.kiosk.camera import ENDED, OFFLINE, ONLINE, STARTING, Shot
from edge_sdk.kiosk.camera_faults import (
    BLANK,
    BLANK_CAUSE,
    FROZEN,
    FROZEN_SECONDS,
    OLDEST_FRAME_SECONDS,
    TOO_SLOW,
    PaceWatch,
    PictureWatch,
)
from edge_sdk.kiosk.door import IDLE, PASS
from edge_sdk.kiosk.event import Event
from edge_sdk.kiosk.face import STRONG_SCORE
from edge_sdk.kiosk.frame_source import FrameSource
from edge_sdk.kiosk.gate import STALE_SECONDS, Bystander, Gate, Visitor
from edge_sdk.kiosk.rules import Rules

MODEL_FAULT = "model_fault"
STOPPED = "stopped"

_IDLE_INTERVAL = 0.13  # seconds between the frames that an idle camera decodes
_MOST_UNWATCHED = 0.1  # the longest that a face may have been in sight, in frames that were skipped
_HUNG_SECONDS = 3.0
_LAST_RESORT_SECONDS = 2 * STALE_SECONDS
_WATCHED_SECONDS = 2.0
_FPS_FRAMES = 30


class Status(NamedTuple):
    state: str  # starting, online, offline, frozen, blank, too_slow, model_fault, ended or stopped
    detail: str
    door: str  # `Gate.door` while online, and otherwise the state
    fps: float  # frames checked each second, with or without the detector
    frames: int
    dropped: int


class View(NamedTuple):
    pixels: Pixels
    faces: Detections
    visitors: list[Visitor]
    bystanders: list[Bystander]


class Job(NamedTuple):
    """A frame that waits for the detector."""

    shot: Shot
    region: Region
    polled_at: float

    @property
    def pixels(self) -> Pixels:
        return self.region.of(self.shot.pixels)


class _Announced(NamedTuple):
    state: str
    detail: str
    door: str


class CameraStation:
    """One thread at a time may call its methods. Any may read `status` and `view`.

    Args:
        paced: whether a file is to be held to the wall clock, as a live camera is.
        clock: the present, on the clock of a live camera's shots.
    """

    def __init__(
        self,
        name: str,
        camera: FrameSource,
        rules: Rules,
        *,
        paced: bool = False,
        clock: Callable[[], float] = monotonic,
    ) -> None:
        self.name = name
        self.camera = camera
        self._gate = Gate(rules, name)
        self._real_time = camera.live or paced
        self.clock = clock
        self._announced = _Announced(STARTING, "", STARTING)
        self._picture = PictureWatch()
        self._pace = PaceWatch()
        self._attention = Attention()
        self._view: View | None = None
        self._view_confirmed_at = -math.inf  # when a frame last showed that the view is the present
        self._watched_at = -math.inf
        self._checked_at: deque[float] = deque(maxlen=_FPS_FRAMES)
        self._last_shot_time: float | None = None
        self._last_age = 0.0
        self._was_idle = False
        self._picture_is_judged = False  # the latest frame, or an identical one before it
        self._stopped = False

    @property
    def state(self) -> str:
        return self._announced.state

    @property
    def status(self) -> Status:
        state, detail, door = self._announced
        checked_at = list(self._checked_at)
        now = self.clock()
        waited = now - checked_at[-1] if checked_at else math.inf
        if self._real_time and door == PASS and waited > _LAST_RESORT_SECONDS:  # even the watchdog is stuck
            door = IDLE
        fps = 0.0
        if waited < _LAST_RESORT_SECONDS and now > checked_at[0]:
            fps = (len(checked_at) - 1) / (now - checked_at[0])
        return Status(state, detail, door, fps, self.camera.frames, self.camera.dropped)

    @property
    def view(self) -> View | None:
        self._watched_at = self.clock()
        stalled = self._real_time and self._watched_at - self._view_confirmed_at > STALE_SECONDS
        return self._view if self.state == ONLINE and not stalled else None

    def poll(self) -> tuple[Job | None, list[Event]]:
        """A frame that the detector should see, if there is one, and any events that need no detector."""
        shot = self.camera.read(0)
        if shot is None:
            state, detail = self.camera.status
            if state == ONLINE:
                return None, self.let_time_pass()
            self._picture = PictureWatch()
            self._last_shot_time = None
            return None, self.enter(state, detail)

        self._picture.look(shot.pixels, shot.time)
        if not self._picture.repeated:
            self._picture_is_judged = False
        if self._picture.blank:
            self._last_shot_time = None
            return None, self.enter(BLANK, BLANK_CAUSE)
        height, width = shot.pixels.shape[:2]
        job = Job(shot, zone_region(self._gate.rules, width, height), self.clock())
        if self.state == FROZEN and self._picture.repeated:
            self._last_shot_time = None
            return None, []
        wanted = self._wants(job)
        if self._age_of(shot) > OLDEST_FRAME_SECONDS:
            self._keep_pace(job)
            return None, self.enter(TOO_SLOW, self._pace.fault) if self._pace.fault else self.let_time_pass()
        return (job, []) if wanted else (None, self._skip(job))

    def judge(self, job: Job, found: Detections) -> list[Event]:
        """Take the faces that the detector found in `job.pixels`."""
        shot = job.shot
        unwatched = _MOST_UNWATCHED if self._was_idle else min(self._attention.unwatched(shot.time), _MOST_UNWATCHED)
        self._keep_pace(job)
        if self._pace.fault:
            return self.enter(TOO_SLOW, self._pace.fault)
        if self._last_age > OLDEST_FRAME_SECONDS:
            return self.let_time_pass()

        corner = np.array([job.region.left, job.region.top] * 2, np.float32)
        faces = replace(found, xyxy=found.xyxy + corner)
        self._attention.mark_judged(shot.time)
        if self._picture_is_judged and self.state == ONLINE:
            return self._skip_repeat(shot)
        self._picture_is_judged = True
        gate = self._gate
        events = gate.update(faces, shot.pixels.shape, shot.time, shot.pixels, unwatched=unwatched)
        self._view = View(shot.pixels.copy(), faces[faces.scores >= STRONG_SCORE], gate.visitors, gate.bystanders)
        self._view_confirmed_at = self.clock()
        if gate.sees_someone:
            self._picture.forget_noise()
        return self._announce(ONLINE, "", events)

    def let_time_pass(self) -> list[Event]:
        """Shut the door if frames have stopped coming."""
        if not (self._real_time and self._checked_at) or self.state != ONLINE:
            return []
        now = self.clock()
        if self.camera.live:
            return self._announce(ONLINE, "", self._gate.expire(now - min(self._last_age, OLDEST_FRAME_SECONDS)))
        stale = now - self._checked_at[-1] > STALE_SECONDS
        return self._announce(ONLINE, "", self._gate.clear()) if stale else []

    def wait_for_detector(self, since: float, cause: str) -> list[Event]:
        """Call it again and again while the detector is busy. `since` is on the station's own clock."""
        if self._real_time and self.state == ONLINE and self.clock() - since > _HUNG_SECONDS:
            self._pace.fail(cause)
            return self.enter(TOO_SLOW, cause)
        return self.let_time_pass()

    def excuse_pause(self) -> None:
        """The kiosk has paused for a known reason, which says nothing of how fast it is."""
        self._pace.excuse_next()

    def stop(self) -> list[Event]:
        """Shut the door for good. A camera that has come to its own end keeps that state."""
        state, detail = self.camera.status
        has_ended = self.camera.finished and state in (ENDED, OFFLINE)
        events = self.enter(state, detail) if has_ended else self.enter(STOPPED)
        self._stopped = True
        return events

    def enter(self, state: str, detail: str = "") -> list[Event]:
        """Change to a state other than online, which ends all visits."""
        if state == self.state:
            return []
        self._set_idle(False)
        return self._announce(state, detail, self._gate.clear())

    def explain_start(self, detail: str) -> None:
        if self.state == STARTING:
            self._announced = self._announced._replace(detail=detail)

    def _wants(self, job: Job) -> bool:
        shot = job.shot
        wanted = self._attention.wants(shot.pixels, job.region, shot.time, self._gate, thrifty=self.camera.live)
        if self.state != ONLINE or self._pace.late_frames:  # only the detector can show that all is well
            wanted = True
        elif self._picture_is_judged:
            wanted = False
        self._was_idle = self.camera.min_interval > 0
        self._set_idle(self.state == ONLINE and self._attention.is_idle(shot.time))
        return wanted

    def _set_idle(self, idle: bool) -> None:
        if self.camera.live:
            self.camera.min_interval = _IDLE_INTERVAL if idle else 0

    def _skip(self, job: Job) -> list[Event]:
        self._keep_pace(job)
        if self._pace.fault:
            return self.enter(TOO_SLOW, self._pace.fault)
        if self._picture_is_judged:
            return self._skip_repeat(job.shot)
        if self._view and self.clock() - self._watched_at < _WATCHED_SECONDS:
            self._view = self._view._replace(pixels=job.shot.pixels.copy())
        self._view_confirmed_at = self.clock()
        return self.let_time_pass()  # a pass must end on time, between judged frames too

    def _skip_repeat(self, shot: Shot) -> list[Event]:
        """The same picture again is no new evidence about anyone in it."""
        shows_person = self._view is not None and self._shows_person(self._view)
        if self._picture.is_frozen(shows_person=shows_person):
            return self.enter(FROZEN, f"the picture has not changed for {FROZEN_SECONDS:g} s")
        if self._view is None or shows_person:
            events = self._gate.expire(shot.time)
        else:  # but it does show that those who were there before have gone
            events = self._gate.update(self._view.faces[:0], shot.pixels.shape, shot.time, shot.pixels)
            self._view = self._view._replace(visitors=self._gate.visitors, bystanders=self._gate.bystanders)
            self._view_confirmed_at = self.clock()
        return self._announce(ONLINE, "", events)

    def _shows_person(self, view: View) -> bool:
        # Until a camera has shown some change, nothing says that a face in its picture is only a poster.
        return self._gate.sees_someone or (len(view.faces) > 0 and not self._picture.ever_changed)

    def _age_of(self, shot: Shot) -> float:
        return self.clock() - shot.time if self.camera.live else 0

    def _keep_pace(self, job: Job) -> None:
        now = self.clock()
        interval = 0.0
        if self._last_shot_time is not None:
            interval = job.shot.time - self._last_shot_time
        if self._real_time:
            interval = max(interval, now - job.polled_at)
        self._last_age = self._age_of(job.shot)
        self._pace.record(now if self._real_time else job.shot.time, age=self._last_age, interval=interval)
        self._last_shot_time = job.shot.time
        self._checked_at.append(now)

    def _announce(self, state: str, detail: str, from_gate: list[Event]) -> list[Event]:
        """Update `status`, and give the events that tell of it: the camera's state, the verdicts, and the door."""
        if self._stopped:
            return []
        before = self._announced
        door = self._gate.door if state == ONLINE else state
        self._announced = _Announced(state, detail, door)
        events = [event for event in from_gate if event.verdict]
        if state != before.state:
            position = 0 if state == ONLINE else len(events)  # a visit lies within the time that its camera is online
            events.insert(position, Event(self.name, state=state, detail=detail or None))
        if door != before.door:
            events.append(Event(self.name, door=door))
        return events
