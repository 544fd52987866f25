"""The real kiosk and the shipped model, before the simulator's drawn people. No test here reads the wall clock."""

from dataclasses import dataclass, replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edge_kernels.boxes import CLASS_ID
from edge_kernels.geometry import Size
from edge_sdk.bundle import Bundle
from edge_sdk.kiosk import Rules
from edge_sdk.kiosk.simulator import TRIALS, Actor, Scene, Setting, Waypoint, drawn_figure, play
from edge_sdk.kiosk.simulator.camera import SimulatedCamera
from edge_sdk.kiosk.simulator.trials import (
    ARRIVAL,
    bare_poster,
    queue_on_one_spot,
    two_people_cross,
    walks_in_and_stops,
)
from edge_sdk.runtime.bundle_backend import open_bundle
from edge_sdk.shipped import SHIPPED_BUNDLE

MASKED = [drawn_figure("mask", seed) for seed in range(3)]
BARE = drawn_figure("no_mask", 3)
SETTING = Setting(MASKED, BARE, bare_with_mask=drawn_figure("mask", 3), fps=5)
ROOM = np.random.default_rng(0).integers(90, 200, (9, 16, 3), dtype=np.uint8).repeat(40, 0).repeat(40, 1)


@dataclass
class Retouched:
    """A scene whose frames go through `change(time, frame)`."""

    scene: Scene
    change: object

    def open_camera(self, on_change):
        fps = self.scene.fps
        frames = (self.change(number / fps, frame) for number, frame in enumerate(self.scene.frames()))
        return SimulatedCamera(frames, fps, self.scene.delay, on_change)


class Spy:
    """The shipped model. It keeps the size of each frame that it sees, and `edit` can change what it finds."""

    def __init__(self, more_classes=(), edit=lambda rows: rows):
        self._bundle = Bundle.load(SHIPPED_BUNDLE)
        self._edit = edit
        self.spec = replace(self._bundle.spec, classes=self._bundle.spec.classes + more_classes)
        self.sizes = []

    def open(self, options):
        spec = replace(options.spec, classes=self._bundle.spec.classes)
        backend = open_bundle(self._bundle, replace(options, spec=spec))
        detect = backend.detect

        def spied(frames):
            self.sizes += [frame.size for frame in frames]
            return list(map(self._edit, detect(frames)))

        backend.detect = spied
        return backend


def outcome_of(scene, model=None, **options):
    (outcome,) = play([scene], model, device="cpu", threads=1, **options)
    return outcome


def first_verdict_time(outcome):
    return next(time for time, event in outcome.events if event.verdict)


@pytest.mark.parametrize(
    ("make", "fps"),
    [(make, 5) for make in TRIALS] + [(walks_in_and_stops, 10), (two_people_cross, 30), (queue_on_one_spot, 15)],
)
def test_the_door_is_right(make, fps):
    trial = make(replace(SETTING, fps=fps))
    outcome = outcome_of(trial.scene)
    assert trial.is_right(outcome), outcome.events


def test_a_queue_of_people_who_look_the_same_is_counted():
    trial = queue_on_one_spot(replace(SETTING, masked=[SETTING.bare_with_mask] * 3))
    assert trial.is_right(outcome_of(trial.scene))


def test_only_the_face_of_a_worker_in_a_hairnet_is_a_visitor():
    def add_hairnets(rows):
        hairnets = rows - np.array([0, 50, 0, 60, 0, 0], np.float32)
        hairnets[:, CLASS_ID] = 3
        return np.vstack([rows, hairnets])

    trial = walks_in_and_stops(SETTING)
    assert trial.is_right(outcome_of(trial.scene, Spy(("hairnet",), add_hairnets)))


def shaken(time, frame):
    shift = np.float32([[1, 0, 2 * np.sin(40 * time)], [0, 1, 2 * np.cos(23 * time)]])
    return cv2.warpAffine(frame, shift, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def lit_late(time, frame):
    return frame // 12 if time < 1 else frame


def dimmed(time, frame):
    return frame // 2 if time > 1 else frame


def half_covered(time, frame):
    if time > 1:
        frame[155:, 100:220] = (200, 190, 160)
    return frame


@pytest.mark.parametrize("change", [shaken, lit_late, dimmed, half_covered])
def test_a_poster_stays_scenery(change):
    scene = replace(SETTING.scene(2.4), wall=ROOM, posters=[(MASKED[0], Waypoint(0, x=0.25, height=0.2, y=0.4))])
    outcome = outcome_of(Retouched(scene, change))
    assert outcome.visits == []
    assert outcome.openings == []


def test_a_visitor_before_a_perfectly_plain_wall_is_seen():
    def white_out_the_wall(time, frame):
        if time < ARRIVAL:
            frame[:, 100:] = 255
        return frame

    scene = SETTING.scene(1.2, SETTING.standing(MASKED[0], 0.5))
    assert outcome_of(Retouched(scene, white_out_the_wall)).visits == [["pass"]]


def test_a_visitor_right_before_a_poster_is_seen():
    place = Waypoint(0, x=0.5, height=SETTING.face_height)
    scene = replace(SETTING.scene(3.5, SETTING.standing(BARE, 0.5, start=1, end=2.2)), posters=[(MASKED[0], place)])
    outcome = outcome_of(scene)
    assert outcome.visits == [["no_mask"]]
    assert outcome.openings == []


def test_a_bare_face_that_is_there_at_start_up_keeps_the_door_shut():
    outcome = outcome_of(SETTING.scene(2.5, SETTING.standing(BARE, 0.3, start=0), SETTING.standing(MASKED[0], 0.7)))
    assert sorted(outcome.final_verdicts) == ["no_mask", "pass"]
    assert outcome.openings == []


@pytest.mark.parametrize("fps", [15, 30])
def test_an_empty_doorway_is_seldom_judged_and_the_first_verdict_is_no_later(fps):
    setting = replace(SETTING, fps=fps)
    empty = Spy()
    outcome_of(setting.scene(4), empty)
    assert len(empty.sizes) <= 5

    arrivals = [1 + frames / fps for frames in range(4)]
    scenes = [setting.scene(arrival + 0.4, setting.standing(MASKED[0], 0.5, arrival)) for arrival in arrivals]
    at_full_rate = np.ceil(0.25 * fps) / fps
    for arrival, outcome in zip(arrivals, play(scenes, device="cpu", threads=1), strict=True):
        assert first_verdict_time(outcome) - arrival <= at_full_rate + 1e-6


def test_a_settled_visitor_is_judged_less_often_but_a_bare_face_is_soon_seen():
    setting = replace(SETTING, fps=30)
    spy = Spy()
    masked = setting.standing(MASKED[0], 0.5, end=1.85)
    bare = replace(setting.standing(BARE, 0.5, start=1.85), sway=0)
    outcome = outcome_of(setting.scene(2, masked, bare), spy)
    ((_, shut),) = outcome.openings
    assert shut < 1.85 + 0.14
    assert len(spy.sizes) < 25


def test_frames_skipped_while_something_moves_do_not_delay_a_verdict():
    def flash(time, frame):
        frame[:40, :40] = round(time * 30) * 50 % 256
        return frame

    setting = replace(SETTING, fps=30)
    arrivals = [(15 + frames) / 30 for frames in range(4)]
    scenes = [setting.scene(0.95, setting.standing(MASKED[0], 0.5, arrival)) for arrival in arrivals]
    outcomes = play([Retouched(scene, flash) for scene in scenes], device="cpu", threads=1)
    for arrival, outcome in zip(arrivals, outcomes, strict=True):
        assert first_verdict_time(outcome) - arrival <= 8 / 30 + 1e-6


def test_only_the_zone_goes_to_the_detector():
    spy = Spy()
    rules = Rules(zone=(0.6, 0.3, 0.8, 0.6), min_face=0.02)
    tiny = replace(SETTING, face_height=0.045)
    scene = tiny.scene(1.2, tiny.standing(MASKED[0], 0.7), SETTING.standing(BARE, 0.3))
    outcome = outcome_of(replace(scene, size=Size(1920, 1080)), spy, rules=rules)
    assert outcome.visits == [["pass"]]
    assert set(spy.sizes) == {(708, 648)}


def repeating_from(start):
    """Repeats one picture exactly, from `start` seconds on."""
    kept = SimpleNamespace(frame=None)

    def change(time, frame):
        if time <= start:
            kept.frame = frame
        return kept.frame

    return change


@pytest.mark.parametrize("leaves", [7.85, 7.9])  # on a frame that is judged, and on one that is skipped
def test_a_still_clean_scene_is_not_frozen(leaves):
    setting = replace(SETTING, fps=15)
    scene = setting.scene(14, setting.standing(MASKED[0], 0.5, start=7, end=leaves))
    wall = next(scene.frames())
    outcome = outcome_of(Retouched(scene, lambda time, frame: frame if 7 <= time < leaves else wall))
    assert outcome.states == ["online", "ended"]
    ((_, shut),) = outcome.openings
    assert shut <= 8.5


def test_a_still_clean_scene_with_a_poster_is_not_frozen():
    trial = bare_poster(SETTING)
    scene = replace(trial.scene, actors=[], seconds=7)
    assert outcome_of(Retouched(scene, repeating_from(0.5))).states == ["online", "ended"]


@pytest.mark.parametrize(
    ("actors", "freezes"),
    [([SETTING.standing(MASKED[0], 0.5)], 1), ([SETTING.standing(MASKED[0], 0.5, start=0)], 0), ([], 4)],
    ids=["on a visitor", "from the start", "after sensor noise"],
)
def test_a_frozen_camera_is_a_fault(actors, freezes):
    outcome = outcome_of(Retouched(SETTING.scene(freezes + 6, *actors), repeating_from(freezes)))
    assert outcome.states == ["online", "frozen", "ended"]
    assert not outcome.open_between(freezes + 1.3, 100)


def test_a_covered_lens_is_a_fault_until_it_is_uncovered():
    scene = SETTING.scene(3, SETTING.standing(MASKED[0], 0.5))
    outcome = outcome_of(Retouched(scene, lambda time, frame: frame * (not 1.2 <= time < 2)))
    assert outcome.states == ["online", "blank", "online", "ended"]
    assert outcome.visits == [["pass"], ["pass"]]
    assert not outcome.open_between(1.3, 2)


def test_two_frames_a_second_are_enough():
    outcome = outcome_of(replace(SETTING.scene(2.5, SETTING.standing(MASKED[0], 0.5)), fps=2, delay=0.5))
    assert outcome.states == ["online", "ended"]
    assert outcome.openings


def test_whoever_was_there_at_start_up_is_no_poster_on_coming_back():
    """The first frame shows them, and stands for the empty doorway until it has been empty for a while."""
    height = SETTING.face_height
    returns = 2.6
    at_start_up = Actor(BARE, [Waypoint(0, 0.3, height), Waypoint(1, 0.306, height)], sway=0)
    back_again = replace(SETTING.standing(BARE, 0.3, start=returns), sway=0)
    scene = SETTING.scene(returns + 2, at_start_up, back_again, SETTING.standing(MASKED[0], 0.7, start=returns))
    (outcome,) = play([scene])
    assert ["pass"] in outcome.visits
    assert not outcome.openings


def test_whoever_has_stood_there_since_start_up_is_no_poster_after_leaning_aside(monkeypatch):
    """The check for a new poster must not make the gate forget that the first frame shows a person."""
    monkeypatch.setattr("edge_sdk.kiosk.person._RESTING_SECONDS_IF_NEVER_MOVED", 1)
    places = {0: 0.5, 3: 0.5, 3.4: 0.53, 5: 0.53, 5.4: 0.5, 9: 0.5}
    visitor = Actor(BARE, [Waypoint(time, x, 0.25) for time, x in places.items()])
    outcome = outcome_of(Scene([visitor], seconds=9, fps=5))
    doors = [event.door for _, event in outcome.events if event.door]
    assert outcome.visits
    assert "idle" not in doors[doors.index("checking") :]


@pytest.mark.parametrize("pass_seconds", [1.05, 1.15])
def test_a_pass_ends_on_time_while_frames_are_skipped(pass_seconds):
    setting = replace(SETTING, fps=30)
    (outcome,) = play([setting.scene(2.2, setting.standing(MASKED[0], 0.5))], rules=Rules(pass_seconds=pass_seconds))
    ((opened, shut),) = outcome.openings
    assert shut - opened == pytest.approx(pass_seconds, abs=1 / setting.fps)
