"""One model's run over all the data sets of an evaluation, and what follows from it for each set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from edge_sdk.data.sample import Sample
from edge_sdk.evaluation import published
from edge_sdk.evaluation.comparison import door_differences, map_difference
from edge_sdk.evaluation.door import Visitor, door_rates, visitors_of
from edge_sdk.evaluation.figures import MAP50, Comparison, DataFigures, Difference
from edge_sdk.evaluation.portraits import portrait_visitors
from edge_sdk.evaluation.scoring import Evaluation, evaluate, score
from edge_sdk.evaluation.shares import CONFIDENCE
from edge_sdk.evaluation.sources import Source, labelled_samples
from edge_sdk.kiosk.rules import Rules
from edge_sdk.runtime.backend import Model


@dataclass(frozen=True)
class Trial:
    samples: Sequence[Sample]  # those with boxes, and then the portraits; an image's number is its place here
    evaluation: Evaluation | None  # of those with boxes
    visitors: Sequence[Visitor]
    map50_every_class: float | None = None

    @classmethod
    def run(
        cls,
        model: Model,
        sources: Sequence[Source],
        rules: Rules | None,
        device: str,
        *,
        conf: float | None = None,
        both_ways: bool = False,
    ) -> "Trial":
        """With no `rules`, it has no visitors. `both_ways` adds the published protocol's mAP."""
        labelled = labelled_samples(sources)
        portraits = [sample for source in sources if not source.has_boxes for sample in source.samples]
        evaluation = None
        every_class = None
        if labelled and both_ways:
            evaluation, every_class = published.evaluate_both_ways(model, labelled, device, conf)
        elif labelled:
            evaluation = evaluate(model, labelled, device, conf=conf)

        visitors = visitors_of(evaluation, rules) if evaluation and rules else []
        if portraits and rules:
            for visitor in portrait_visitors(model, portraits, rules, device):
                visitors.append(replace(visitor, image=len(labelled) + visitor.image))
        return cls([*labelled, *portraits], evaluation, visitors, every_class)

    def only(self, source: Source) -> "Trial":
        """The part that is about one data set. Images keep their numbers."""
        if len(source.samples) == len(self.samples):
            return self
        first = self.samples.index(source.samples[0])
        images = slice(first, first + len(source.samples))
        visitors = [visitor for visitor in self.visitors if images.start <= visitor.image < images.stop]
        evaluation = None
        if self.evaluation and any((~truth.crowd).any() for truth in self.evaluation.truths[images]):
            whole = self.evaluation
            evaluation = score(whole.truths[images], whole.found[images], whole.conf, whole.backend)
        return Trial(self.samples, evaluation, visitors)


def data_figures(trial: Trial, source: Source, rules: Rules | None) -> DataFigures:
    part = trial.only(source)
    return DataFigures(
        path=str(source.path),
        split=source.split or None,
        images=len(source.samples),
        has_boxes=source.has_boxes,
        map50=part.evaluation.map50 if part.evaluation else None,
        door=door_rates(part.visitors, rules) if rules else None,
    )


def compare_trials(ours: Trial, theirs: Trial, name: str, sources: Sequence[Source], rules: Rules | None) -> Comparison:
    """On all the data, and on each of several sets, so that a gain on one cannot hide a loss on another."""
    parts = sources if len(sources) > 1 else []
    confidence = 1 - (1 - CONFIDENCE) / (1 + len(parts))  # more looks give noise more chances

    def differences(model: Trial, against: Trial) -> dict[str, Difference]:
        found = {}
        if model.evaluation and against.evaluation:
            found[MAP50] = map_difference(model.evaluation, against.evaluation, confidence)
        if rules:
            found |= door_differences(model.visitors, against.visitors, rules, confidence)
        return found

    overall = differences(ours, theirs)
    by_data = {str(source.path): differences(ours.only(source), theirs.only(source)) for source in parts}
    worse = any(difference.worse for group in (overall, *by_data.values()) for difference in group.values())
    return Comparison(name, worse, confidence, overall, by_data)
