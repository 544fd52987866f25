"""`edge-sdk eval`."""

from pathlib import Path

import click

from edge_sdk.cli import common


@click.command("eval")
@click.option("--data", type=common.PATH, required=True, help="Holds val/, or is one labelled folder.")
@common.model_option
@common.class_map_option
@common.device_option
@common.json_option
def command(data: Path, model: Path | None, class_map: dict[str, str], device: str, as_json: bool) -> None:
    """Score a bundle or a checkpoint on labelled images, with one label for each face."""
    with common.needs("eval"):
        from edge_sdk.data.dataset import Dataset
        from edge_sdk.evaluation.scoring import evaluate

    report = evaluate(common.load_model(model), Dataset.load(data, class_map).for_evaluation(), device).to_json()
    if as_json:
        common.print_json(report)
        return
    rows = {**report["classes"], "all": {**report, "ap50": report["map50"], "ap50_95": report["map50_95"]}}
    columns = {
        "boxes": "boxes",
        "ap50": "AP@0.5",
        "ap50_95": "AP@0.5:0.95",
        "precision": "precision",
        "recall": "recall",
    }
    common.print_table([["class", *columns.values()], *([name, *map(row.get, columns)] for name, row in rows.items())])
    click.echo(f"\n{report['images']} images on {report['backend']}. Precision and recall are at {report['conf']}.")
