"""An evaluation's result in plain words, for the terminal and the report alike."""

from collections.abc import Iterator

from edge_sdk.evaluation.figures import (
    BARE_FALSE_PASS,
    HIGHER_IS_BETTER,
    MASKED_PASS,
    WRONGLY_WORN_FALSE_PASS,
    Comparison,
    Difference,
    Door,
    DoorRates,
    EvaluationResult,
    Suggestion,
)
from edge_sdk.evaluation.tables import figure_text, title_of
from edge_sdk.kiosk.rules import Rules

COMPARISON_METHOD = (
    "Both models saw the same images. A figure is worse or better only if its interval leaves out 0; "
    "mAP and masked pass must also move by over 1 point."
)

_FACES = {MASKED_PASS: "masked faces", BARE_FALSE_PASS: "bare faces", WRONGLY_WORN_FALSE_PASS: "wrongly worn masks"}
_NOTABLE_LOSS = 0.05  # if a comparison cannot rule out a loss this large, it says so


def data_scored(result: EvaluationResult) -> str:
    sets = []
    for data in result.data:
        kind = "image" if data.has_boxes else "portrait"
        plural = "" if data.images == 1 else "s"
        place = f"the {data.split} split of {data.path}" if data.split else data.path
        sets.append(f"{data.images} {kind}{plural} from {place}")
    return f"Scored {_listed(sets)}, on {result.backend}."


def findings(result: EvaluationResult) -> Iterator[str]:
    door = result.door
    if door and door.shares:
        yield f"With pass_score = {door.pass_score}, the door would open for {_who_passes(door)}."
    if door and door.suggestion and door.shares:
        advice = _advice(door.suggestion)
        if door.suggestion.pass_score != door.pass_score:
            advice += f" The door would then open for {_who_passes(door.suggestion)}."
        yield advice
    if result.map50 is not None:
        found = f"the model finds {result.recall:.0%} of the {result.boxes} labelled faces with the right label and box"
        right = "" if result.precision is None else f", and {result.precision:.0%} of its boxes are right"
        yield f"At a score above {result.conf}, {found}{right}."
        yield (
            f"mAP@0.5 is {result.map50:.3f} with one label for each face, and {result.map50_every_class:.3f} "
            "by the published protocol, in which a box counts for every class."
        )


def verdict(comparison: Comparison) -> str:
    if comparison.worse:
        losses = (_change(*entry) for entry in _differences(comparison) if entry[1].worse)
        return f"This model is worse than {comparison.name}: {'; '.join(losses)}."
    if gains := [_change(*entry) for entry in _differences(comparison) if entry[1].better]:
        return f"This model is better than {comparison.name}, and no figure is clearly worse: {'; '.join(gains)}."
    return f"On this data, this model is neither clearly better nor clearly worse than {comparison.name}."


def door_method(rules: Rules) -> str:
    return (
        f"A face passes if one frame calls it {rules.pass_label} with at least that score. A labelled face counts if "
        f"its height is {rules.min_face:.0%} of the image's shorter side or more; in a portrait, the largest face "
        "counts. The intervals take each face for a different person, so many frames of a few people prove less."
    )


def doubts(result: EvaluationResult) -> Iterator[str]:
    """What the data is too little to tell."""
    if result.door:
        yield from _door_doubts(result.door)
    elif result.against:
        yield "the models are compared by mAP alone, since no class is named as the one that passes; see --pass-label"
    if result.against and not result.against.worse:
        yield from _comparison_doubts(result.against)


def _door_doubts(door: Door) -> Iterator[str]:
    if not door.shares:
        yield "no labelled face is large enough to be a visitor, so the door's rates are not measured; see --min-face"
    elif door.unmeasured:
        missing = _listed(list(map(_faces, door.unmeasured)), "or")
        yield f"the data has no {missing} at the door, so it cannot tell how many would pass"


def _comparison_doubts(comparison: Comparison) -> Iterator[str]:
    losses = []
    for name, difference in comparison.differences.items():
        low, high = difference.interval
        possible_loss = -low if name in HIGHER_IS_BETTER else high
        if possible_loss > _NOTABLE_LOSS:
            losses.append(f"{100 * possible_loss:.0f} points of {title_of(name)}")
    if losses:
        yield f"there is too little data to rule out that this model is worse by {_listed(losses, 'or')}"


def _advice(suggestion: Suggestion) -> str:
    limit = f"{100 * suggestion.max_false_pass:g}%"
    setting = f"pass_score = {suggestion.pass_score}"
    if suggestion.proven:
        return f"For false passes of at most {limit}, with 95% confidence, set {setting}."
    if not suggestion.too_few:
        return f"No pass_score keeps false passes within {limit}. The nearest is {setting}."
    if suggestion.faces_needed is None:
        reason = "no number of faces can"
    else:
        reason = f"that takes {_listed([f'{suggestion.faces_needed} {_faces(name)}' for name in suggestion.too_few])}"
    doubt = f"This data cannot show that false passes are at most {limit}: {reason}."
    return f"{doubt} The cautious guess is {setting}."


def _who_passes(rates: DoorRates) -> str:
    shares = rates.shares.items()
    return _listed([f"{share.share:.1%} of {share.total} {_faces(name)}" for name, share in shares])


def _differences(comparison: Comparison) -> Iterator[tuple[str, Difference, str]]:
    """Each figure's name, its difference, and its data set. A set's change is left out if the whole shows it too."""
    for name, difference in comparison.differences.items():
        yield name, difference, ""
    for path, differences in comparison.by_data.items():
        for name, difference in differences.items():
            overall = comparison.differences[name]
            if (difference.worse, difference.better) != (overall.worse, overall.better):
                yield name, difference, path


def _change(name: str, difference: Difference, path: str) -> str:
    place = f" on {path}" if path else ""
    verb = "rose" if difference.difference > 0 else "fell"
    before = figure_text(name, difference.against)
    return f"{title_of(name)}{place} {verb} from {before} to {figure_text(name, difference.model)}"


def _faces(rate: str) -> str:
    return _FACES.get(rate) or f"faces of the class {rate.removesuffix('_false_pass')}"


def _listed(items: list[str], conjunction: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {conjunction} {last}" if others else last
