"""The door's rates, the suggested pass_score, and the comparison of two models."""

import numpy as np
import pytest
from drawings import LABELS
from hypothesis import given
from hypothesis import strategies as st
from scored_faces import INCORRECT_MASK, LARGE, MASK, NO_MASK, SMALL, Face, random_images, scored

from edge_kernels.geometry import Size
from edge_sdk import Detections, EdgeSdkError
from edge_sdk.evaluation.comparison import compare, door_differences, map_difference
from edge_sdk.evaluation.door import Visitor, door_rates, portrait_visitor, suggest, visitors_of
from edge_sdk.evaluation.shares import Share, total_needed
from edge_sdk.kiosk import Gate, Rules

RULES = Rules()


def detections(rows):
    return Detections.from_rows(np.array(rows, np.float32).reshape(-1, 6), LABELS)


def called_mask(true_label, scores):
    """One visitor for each score, each in an image of their own."""
    return [Visitor(image, true_label, label="mask", score=score) for image, score in enumerate(scores)]


def test_wilson_s_interval():
    assert Share.of(10, 100).interval == pytest.approx((0.0552, 0.1744), abs=1e-4)


@given(limit=st.floats(0.001, 0.5))
def test_the_total_needed_is_the_least_that_shows_the_limit(limit):
    total = total_needed(limit)
    assert Share.of(0, total).interval[1] <= limit < Share.of(0, total - 1).interval[1]


@given(score=st.floats(0.05, 1), class_id=st.integers(0, 2), pass_score=st.sampled_from([0.4, 0.65, 0.9]))
def test_a_face_passes_if_it_would_open_the_kiosk_s_door(score, class_id, pass_score):
    rules = Rules(pass_score=pass_score)
    gate = Gate(rules)
    states = set()
    for frame in range(20):
        left = 200 + 6 * frame
        faces = detections([[left, 100, left + 150, 300, score, class_id]])
        gate.update(faces, (480, 640), frame / 10)
        states.add(gate.door)
    assert portrait_visitor(0, "mask", faces, rules).passes(rules) == ("pass" in states)


def test_a_portrait_s_person_is_its_largest_clear_face():
    faces = detections([[0, 0, 9, 9, 0.9, MASK], [20, 20, 40, 40, 0.5, NO_MASK], [0, 50, 99, 99, 0.3, MASK]])
    assert portrait_visitor(0, "no_mask", faces).label == "no_mask"
    assert portrait_visitor(0, "no_mask", detections([])).label is None


def test_labelled_faces_count_if_they_are_near_and_pass_on_a_loose_box():
    loosely_found = ([Face(LARGE, NO_MASK)], [Face((50, 50, 70, 57), MASK, 0.9)])
    too_far = ([Face(SMALL, INCORRECT_MASK)], [Face(SMALL, MASK, 0.9)])
    crowd = ([Face(LARGE, crowd=True)], [Face(LARGE, MASK, 0.9)])
    masked = [([Face(LARGE)], [Face(LARGE, MASK, score)]) for score in (0.66, 0.64, 0.1)]
    rates = door_rates(visitors_of(scored(loosely_found, too_far, crowd, *masked, size=Size(200, 150))))
    assert rates.shares == {"masked_pass": Share.of(1, 3), "bare_false_pass": Share.of(1, 1)}
    assert rates.wrongly_worn_false_pass is None


def test_a_suggestion_from_few_faces_lets_none_pass_and_never_lowers_the_score():
    harmless = suggest(called_mask("no_mask", [0.41] * 5), LABELS, 0.05, RULES)
    assert harmless.pass_score == RULES.pass_score
    assert not harmless.proven
    assert harmless.too_few == ["bare_false_pass", "wrongly_worn_false_pass"]
    assert suggest(called_mask("no_mask", [0.803, *[0] * 40]), LABELS, 0.05, RULES).pass_score == 0.81


def test_a_limit_that_no_score_meets_is_not_proven():
    assert not suggest(called_mask("no_mask", [1] * 100), LABELS[:2], 0.05, RULES).proven


def test_a_model_that_stops_nobody_gets_no_suggestion():
    with pytest.raises(EdgeSdkError, match="no false passes to limit"):
        suggest(called_mask("mask", [1]), ("mask",), 0.05, RULES)


def test_a_proven_score_holds_on_new_people():
    """Scores are uniform, so the true false pass rate at a pass_score is 1 less that score."""
    rng = np.random.default_rng(0)
    suggestions = [suggest(called_mask("no_mask", rng.random(60)), LABELS[:2], 0.2, RULES) for _ in range(100)]
    assert all(suggestion.proven for suggestion in suggestions)
    assert sum(1 - suggestion.pass_score > 0.2001 for suggestion in suggestions) <= 5
    assert np.median([suggestion.pass_score for suggestion in suggestions]) < 0.95


@pytest.mark.parametrize(("passing", "worse"), [(0, False), (5, False), (6, True)])
def test_new_false_passes_count_when_an_exact_sign_test_would(passing, worse):
    before = called_mask("no_mask", [0] * 200)
    after = called_mask("no_mask", [1] * passing + [0] * (200 - passing))
    assert door_differences(after, before, RULES)["bare_false_pass"].worse == worse
    assert door_differences(before, after, RULES)["bare_false_pass"].better == worse


def test_the_faces_of_one_image_are_one_piece_of_evidence():
    def crowd(score):
        return [Visitor(0, "no_mask", label="mask", score=score)] * 10 + called_mask("no_mask", [0] * 200)

    assert not door_differences(crowd(1), crowd(0), RULES)["bare_false_pass"].worse


def test_equally_good_models_are_seldom_called_worse():
    rng = np.random.default_rng(0)

    def noisy():
        return called_mask("mask", rng.random(100) < 0.9)

    assert sum(door_differences(noisy(), noisy(), RULES)["masked_pass"].worse for _ in range(200)) <= 10


def test_lower_scores_are_worse_at_the_door_though_map_rose():
    before = scored(*[([Face(LARGE)], [Face(LARGE, score=0.9)] if image % 5 else []) for image in range(40)])
    after = scored(*[([Face(LARGE)], [Face(LARGE, score=0.5)])] * 40)
    differences = compare(after, before)
    assert differences["map50"].better
    assert differences["masked_pass"].worse


def test_map_differs_by_nothing_from_itself_and_a_perfect_model_is_better():
    images = random_images(0, 30)
    usual = scored(*images)
    perfect = scored(*[(faces, faces) for faces, _ in images])
    assert map_difference(usual, usual).interval == (0, 0)
    assert map_difference(perfect, usual).better
