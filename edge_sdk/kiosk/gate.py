"""Follows faces from frame to frame, and gives each visit one steady verdict."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_sdk.detections import Detections
from edge_sdk.errors import EdgeSdkError
from edge_sdk.kiosk.event import Event, new_id

PASS, UNSURE, CHECKING, IDLE = "pass", "unsure", "checking", "idle"

_LEAST_FRAMES, _LEAST_SECONDS = 3, 0.25  # before a first verdict
_MEMORY_SECONDS = 0.2  # evidence fades by 1/e in this long
_STOP_SCORE = 0.35  # evidence for a stop; a pass also stands for as long as its own is above this
_UNSURE_SECONDS = 1.0
_REVISION_SECONDS = 1.0  # a verdict must be contradicted for this long, unless it is a pass
_SAME_FACE_IOU = 0.25
_LEAVING_SIZE = 0.8  # of `min_face`: a visit does not end the moment that its face is a pixel too small

Box = list[float]


@dataclass(frozen=True)
class Rules:
    """Who counts as a visitor, and what it takes to pass. Lengths are fractions of the frame."""

    zone: tuple[float, float, float, float] = (0, 0, 1, 1)  # left, top, right, bottom; a face's centre must be inside
    min_face: float = 0.1  # its height, of the frame's shorter side
    pass_label: str = "mask"
    pass_score: float = 0.65  # that label's score, averaged over the last frames
    leave_seconds: float = 0.7  # unseen for this long, a visitor has left

    def __post_init__(self) -> None:
        if not (
            len(self.zone) == 4 and 0 <= self.zone[0] < self.zone[2] <= 1 and 0 <= self.zone[1] < self.zone[3] <= 1
        ):
            raise EdgeSdkError("zone is [left, top, right, bottom], as fractions of the frame from 0 to 1")
        for name, low, high in (("min_face", 0, 1), ("pass_score", 0.4, 1), ("leave_seconds", 0.1, 10)):
            if not low <= getattr(self, name) <= high:
                raise EdgeSdkError(f"{name} is from {low} to {high}, not {getattr(self, name)}")


class Visitor(NamedTuple):
    box: Box
    verdict: str  # CHECKING until there is one


@dataclass(slots=True)
class _Visit:
    box: Box
    first_seen: float
    last_seen: float
    agreed: float  # when `leaning` last changed
    id: str = field(default_factory=new_id)
    frames: int = 0
    evidence: dict[str, float] = field(default_factory=dict)  # by label
    leaning: str = UNSURE
    verdict: str = CHECKING
    revision: int = -1


class Gate:
    """For one camera. Times are in seconds, on any clock that does not go back."""

    def __init__(self, rules: Rules | None = None, camera: str = "camera") -> None:
        self.rules, self._camera = rules or Rules(), camera
        self._visits: list[_Visit] = []
        self._shape: tuple[int, ...] = ()

    @property
    def visitors(self) -> list[Visitor]:
        return [Visitor(visit.box, visit.verdict) for visit in self._visits]

    @property
    def door(self) -> str:
        """PASS only if everyone in the zone has passed; else the gravest verdict, CHECKING, or IDLE for nobody."""
        gravity = {PASS: 0, CHECKING: 1, UNSURE: 2}
        return max((visit.verdict for visit in self._visits), key=lambda verdict: gravity.get(verdict, 3), default=IDLE)

    def update(self, faces: Detections, shape: tuple[int, ...], now: float) -> list[Event]:
        """Take the faces in a frame of `shape`, and give any new or revised verdicts."""
        if self.rules.pass_label not in faces.classes:
            raise EdgeSdkError(
                f"pass_label is {self.rules.pass_label!r}, but the model's classes are {list(faces.classes)}"
            )
        events = self.expire(now) if shape[:2] == self._shape else self.clear()
        self._shape, (left, top, right, bottom) = shape[:2], self.rules.zone
        (height, width), least = self._shape, self.rules.min_face * min(self._shape)
        present = [
            (box, score, label)
            for box, score, label in zip(faces.xyxy.tolist(), faces.scores.tolist(), faces.labels, strict=True)
            if box[3] - box[1] >= _LEAVING_SIZE * least
            and left <= (box[0] + box[2]) / 2 / width <= right
            and top <= (box[1] + box[3]) / 2 / height <= bottom
        ]
        known = self._match([box for box, _, _ in present])
        for index, (box, score, label) in enumerate(present):
            if index not in known and box[3] - box[1] >= least:
                known[index] = _Visit(box, now, now, now)
                self._visits.append(known[index])
            if index in known and (verdict := self._weigh(known[index], box, score, label, now)):
                events.append(self._announce(known[index], verdict))
        return events

    def expire(self, now: float) -> list[Event]:
        """End the visits of those who have left. Call it when no frame comes, too."""
        return self._end([visit for visit in self._visits if now - visit.last_seen > self.rules.leave_seconds])

    def clear(self) -> list[Event]:
        """End every visit, as after a fault: whoever is there afterwards starts again."""
        return self._end(list(self._visits))

    def _end(self, visits: list[_Visit]) -> list[Event]:
        for visit in visits:
            self._visits.remove(visit)
        return [self._announce(visit, UNSURE) for visit in visits if visit.verdict == CHECKING and _seen_enough(visit)]

    def _match(self, boxes: list[Box]) -> dict[int, _Visit]:
        """Each box's visit, taking the pairs that overlap most first."""
        pairs = []
        for visit in self._visits:
            left, top, right, bottom = visit.box
            for index, (x1, y1, x2, y2) in enumerate(boxes):
                if x1 < right and left < x2 and y1 < bottom and top < y2:
                    shared = (min(x2, right) - max(x1, left)) * (min(y2, bottom) - max(y1, top))
                    pairs.append(
                        (shared / ((x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared), index, visit)
                    )
        known: dict[int, _Visit] = {}
        taken = set()
        for iou, index, visit in sorted(pairs, key=lambda pair: -pair[0]):
            if iou >= _SAME_FACE_IOU and index not in known and visit.id not in taken:
                known[index] = visit
                taken.add(visit.id)
        return known

    def _weigh(self, visit: _Visit, box: Box, score: float, label: str, now: float) -> str | None:
        """Add one sighting. Returns the visit's verdict if that changes."""
        rules, evidence = self.rules, visit.evidence
        visit.frames += 1
        weight = max(1 / visit.frames, min(0.6, 1 - math.exp((visit.last_seen - now) / _MEMORY_SECONDS)))
        visit.box, visit.last_seen = box, now
        for name in evidence:
            evidence[name] *= 1 - weight
        evidence[label] = evidence.get(label, 0) + weight * score

        best = max(evidence, key=evidence.__getitem__)
        if best != rules.pass_label:
            leaning = best if evidence[best] >= _STOP_SCORE else UNSURE
        elif visit.verdict == PASS:
            leaning = PASS if evidence[best] >= _STOP_SCORE else UNSURE
        else:
            leaning = PASS if evidence[best] >= rules.pass_score and label == best else UNSURE
        if leaning != visit.leaning:
            visit.leaning, visit.agreed = leaning, now

        if leaning == visit.verdict or not _seen_enough(visit):
            return None
        if visit.verdict == PASS:  # withdrawn at once
            return label if leaning == UNSURE and label != rules.pass_label else leaning
        if visit.verdict == CHECKING:
            return leaning if leaning != UNSURE or now - visit.first_seen >= _UNSURE_SECONDS else None
        return leaning if leaning != UNSURE and now - visit.agreed >= _REVISION_SECONDS else None

    def _announce(self, visit: _Visit, verdict: str) -> Event:
        visit.verdict, visit.revision = verdict, visit.revision + 1
        score = visit.evidence.get(self.rules.pass_label if verdict in (PASS, UNSURE) else verdict, 0)
        return Event(self._camera, verdict, visit.id, visit.revision, round(score, 3))


def _seen_enough(visit: _Visit) -> bool:
    return visit.frames >= _LEAST_FRAMES and visit.last_seen - visit.first_seen >= _LEAST_SECONDS
