import numpy as np
import pytest
from drawings import LABELS
from hypothesis import given
from hypothesis import strategies as st

from edge_sdk import Detections, EdgeSdkError
from edge_sdk.kiosk import Gate, Rules

SHAPE = (480, 640, 3)


def face(label, score=0.85, x=300, side=100):
    return [x, 200, x + side, 200 + side, score, LABELS.index(label)]


def detections(rows):
    return Detections.from_rows(np.array(rows, np.float32).reshape(-1, 6), LABELS)


def play(frames, gate=None, fps=30):
    """Each frame is a list of faces. Gives (seconds, event) pairs."""
    gate = gate or Gate()
    return [
        (n / fps, event) for n, rows in enumerate(frames) for event in gate.update(detections(rows), SHAPE, n / fps)
    ]


def verdicts(frames, *arguments):
    return [event.verdict for _, event in play(frames, *arguments)]


@pytest.mark.parametrize("fps", [5, 15, 30, 120])
@pytest.mark.parametrize(
    ("label", "verdict"), [("mask", "pass"), ("no_mask", "no_mask"), ("incorrect_mask", "incorrect_mask")]
)
def test_one_prompt_verdict_for_a_visit(label, verdict, fps):
    ((seconds, event),) = play([[face(label, x=200 + 60 * n / fps)] for n in range(3 * fps)] + [[]] * fps, fps=fps)
    assert (event.verdict, event.revision, event.score) == (verdict, 0, 0.85)
    assert 0.25 <= seconds <= 0.4


def test_flicker_and_short_gaps_change_nothing():
    assert verdicts(([[face("mask")]] * 12 + [[face("no_mask")]] + [[]] * 5) * 6) == ["pass"]
    assert verdicts(([[face("no_mask")]] * 20 + [[face("mask", 0.95)]] * 20) * 3) == ["no_mask"]


def test_a_mask_that_comes_off_and_goes_back_on():
    events = play([[face("mask")]] * 30 + [[face("no_mask")]] * 30 + [[face("mask")]] * 60)
    assert [(event.verdict, event.revision) for _, event in events] == [("pass", 0), ("no_mask", 1), ("pass", 2)]
    assert len({event.visit for _, event in events}) == 1
    assert events[1][0] < 1.25


@pytest.mark.parametrize("frames", [[[face("mask", 0.62)]] * 60, [[face("mask", 0.62)], [face("no_mask", 0.58)]] * 30])
def test_a_near_tie_opens_no_door(frames):
    assert verdicts(frames) == ["unsure"]


def test_a_glimpse_is_no_visit_and_a_short_doubtful_one_is_unsure():
    assert verdicts([[face("mask")]] * 2 + [[]] * 30) == []
    assert verdicts([[face("mask", 0.5)]] * 12 + [[]] * 30) == ["unsure"]


def test_passers_by_are_left_out():
    frames = [[face("no_mask", x=10), face("no_mask", x=420, side=30), face("mask")]] * 30
    assert verdicts(frames, Gate(Rules(zone=(0.3, 0, 0.8, 1)))) == ["pass"]


def test_the_door_passes_only_when_everyone_has():
    gate, doors = Gate(), []
    for n, rows in enumerate([[]] + [[face("mask")]] * 15 + [[face("mask"), face("no_mask", x=50)]] * 15 + [[]] * 30):
        gate.update(detections(rows), SHAPE, n / 30)
        doors.append(gate.door)
    assert [door for door, before in zip(doors, [None, *doors], strict=False) if door != before] == [
        "idle",
        "checking",
        "pass",
        "checking",
        "no_mask",
        "idle",
    ]


def test_nobody_inherits_a_verdict():
    events = play([[face("mask")]] * 15 + [[]] * 25 + [[face("no_mask")]] * 15) + play([[face("mask")]] * 15)
    assert [event.revision for _, event in events] == [0, 0, 0]
    assert len({event.visit for _, event in events}) == 3


def test_a_new_frame_size_ends_the_old_visits():
    gate = Gate()
    play([[face("mask")]] * 15, gate)
    gate.update(detections([face("mask")]), (720, 960, 3), 0.5)
    assert gate.door == "checking"


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from(LABELS), st.floats(0.4, 1), st.sampled_from([50, 280, 300])), max_size=3),
        max_size=60,
    )
)
def test_nobody_passes_without_a_sure_mask(frames):
    frames = [
        [face(label, min(score, 0.64) if label == "mask" else score, x) for label, score, x in rows] for rows in frames
    ]
    assert "pass" not in verdicts(frames, None, 10)


def test_bad_rules():
    for options in ({"zone": (0, 0, 640, 480)}, {"min_face": 80}, {"pass_score": float("nan")}):
        with pytest.raises(EdgeSdkError, match=next(iter(options))):
            Rules(**options)
    with pytest.raises(EdgeSdkError, match="helmet"):
        play([[]], Gate(Rules(pass_label="helmet")))
