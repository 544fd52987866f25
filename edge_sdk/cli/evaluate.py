"""`edge-sdk eval`."""

from pathlib import Path
from typing import Any

import click

from edge_sdk.cli import common
from edge_sdk.evaluation import sentences
from edge_sdk.evaluation.figures import EvaluationResult
from edge_sdk.evaluation.tables import footnote, tables
from edge_sdk.kiosk.rules import PASS_SCORE_RANGE, Rules
from edge_sdk.workflow.evaluating import evaluate

_DEFAULTS = Rules()  # the evaluation's own would import what only [eval] installs


@click.command("eval")
@click.option(
    "--data",
    type=common.PATH,
    required=True,
    multiple=True,
    help="A labelled folder, a data.yaml, or a folder with a folder of portraits for each class. Repeat it for more.",
)
@common.model_option
@click.option("--door", is_flag=True, help="Also give the share of each class that would pass the door.")
@click.option(
    "--max-false-pass",
    type=float,
    metavar="FRACTION",
    help="Suggest the pass_score that keeps each false pass rate within this, such as 0.05.",
)
@click.option("--against", metavar="MODEL|shipped", help="Compare with this model, and exit 1 if --model is worse.")
@click.option(
    "--conf",
    type=float,
    metavar="SCORE",
    help="The threshold for precision, recall and mistakes.  [default: the model's own]",
)
@click.option(
    "--pass-score",
    type=common.Number(*PASS_SCORE_RANGE),
    help=f"As in the kiosk's rules.  [default: {_DEFAULTS.pass_score}]",
)
@click.option("--pass-label", help=f"As in the kiosk's rules.  [default: {_DEFAULTS.pass_label}]")
@click.option("--min-face", type=common.Number(0, 1), help=f"As in the kiosk's rules.  [default: {_DEFAULTS.min_face}]")
@click.option("--robustness", is_flag=True, help="Also score under noise, low light, blur, fog and rain.")
@click.option(
    "--report",
    type=common.PATH,
    is_flag=False,
    flag_value="report.html",
    callback=common.html_name,
    help="Write an HTML page, by default report.html.",
)
@common.class_map_option
@common.device_option
@common.json_option
def command(data: tuple[Path, ...], model: Path | None, as_json: bool, **options: Any) -> None:
    """Score a bundle or a checkpoint on labelled images, and tell how it would do at a door."""
    rule_options = {name: options.pop(name) for name in ("pass_score", "pass_label", "min_face")}
    changed_rules = {name: value for name, value in rule_options.items() if value is not None}
    result = evaluate(data, model, rules=Rules(**changed_rules) if changed_rules else None, **options)
    if as_json:
        common.print_json(result.to_json())
    else:
        _print(result)
    if result.against and result.against.worse:
        raise click.ClickException(sentences.verdict(result.against))


def _print(result: EvaluationResult) -> None:
    for table in tables(result):
        common.print_table(table)
        click.echo()
    click.echo(sentences.data_scored(result))
    if result.boxes:
        click.echo(footnote(result))
    for sentence in sentences.findings(result):
        click.echo(sentence)
    if result.report:
        click.echo(f"Report: {result.report}")
    if result.against and not result.against.worse:
        click.echo(sentences.verdict(result.against))
