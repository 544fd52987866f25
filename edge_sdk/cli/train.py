"""`edge-sdk train`."""

import logging
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

import click

from edge_sdk.cli.common import PATH, Number, class_map_option, device_option, json_option, needs, print_json
from edge_sdk.errors import EdgeSdkError
from edge_sdk.shipped import SHIPPED_CHECKPOINT

log = logging.getLogger(__name__)


@click.command("train")
@click.option("--data", type=PATH, required=True, help="Holds train/ and val/, or is one labelled folder.")
@click.option("--arch", help="The network.  [default: edge]")
@click.option("--from", "start", type=PATH, help='A checkpoint to fine-tune, or "shipped".')
@click.option("--scratch", is_flag=True, help="Start from random weights, not a downloaded backbone.")
@click.option("--epochs", type=click.IntRange(1), help="Train for this many epochs.  [default: 100]")
@click.option("--minutes", type=Number(0, min_open=True), help="Or for this long.")
@click.option("--batch", type=click.IntRange(2, 1024), help="Pictures in a step.  [default: 16]")
@click.option("--crop", type=click.IntRange(64, 2048), help="The side of a training picture.  [default: 384]")
@click.option("--lr", type=Number(0, 1, min_open=True), help="Peak learning rate.  [default: 0.002; 0.001 with --from]")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="[default: 0]")
@click.option("--resume", is_flag=True, help="Go on with the run in -o, or the latest in runs/.")
@click.option("-o", "--output", type=PATH, help="The run's folder.  [default: a new one in runs/]")
@class_map_option
@device_option
@json_option
def command(
    data: Path,
    arch: str | None,
    start: Path | None,
    scratch: bool,
    resume: bool,
    output: Path | None,
    class_map: dict[str, str],
    device: str,
    as_json: bool,
    **given: Any,
) -> None:
    """Train on labelled images, then calibrate and validate INT8."""
    given = {name: value for name, value in given.items() if value is not None}
    if "epochs" in given and "minutes" in given:
        raise click.UsageError("give --epochs or --minutes, not both")
    if start and scratch:
        raise click.UsageError("give --from or --scratch, not both")
    with needs("train"):
        from edge_export.trace import Traced
        from edge_export.validate import with_int8

        from edge_sdk.data.dataset import Dataset
        from edge_sdk.networks.checkpoint import Checkpoint
        from edge_sdk.training import loop, setup
        from edge_sdk.training.state import Settings, TrainState

    run = output or _default_run(resume)
    target = setup.prepare_device(device)
    dataset = Dataset.load(data, class_map)
    training, validation = dataset.for_training()
    if resume:
        state = TrainState.load(run / loop.STATE, target)
        fixed = {**asdict(state.settings), "arch": state.spec.arch}
        for name, value in {**given, "arch": arch or state.spec.arch}.items():
            if value != fixed[name]:
                raise EdgeSdkError(f"{run} began with --{name} {fixed[name]}, and --resume cannot change that")
    elif (run / loop.STATE).exists():
        raise EdgeSdkError(f"{run} already holds a run: add --resume, or choose another -o")
    else:
        parent = Checkpoint.load(SHIPPED_CHECKPOINT if str(start) == "shipped" else start) if start else None
        with needs("train"):
            spec, network = setup.first_weights(dataset.classes, arch, parent, scratch, given.get("seed", 0))
        state = TrainState(spec, network, replace(Settings(lr=1e-3) if parent else Settings(), **given), target)

    log.info(
        "Training %s on %d images (%s), on %s, into %s",
        state.spec.arch,
        len(training),
        ", ".join(state.spec.classes),
        target,
        run,
    )
    best = loop.train(state, training, validation, run)
    log.info("Calibrating and validating INT8")
    checkpoint = Checkpoint.load(best)
    checkpoint = with_int8(checkpoint, Traced(checkpoint), training, validation)
    checkpoint.save(best)

    assert checkpoint.int8 is not None
    accuracy = checkpoint.int8["accuracy"]
    for failure in accuracy["failures"]:
        log.warning("INT8 fails the accuracy gate, so export with --fp16. %s", failure)
    if as_json:
        print_json({"checkpoint": str(best), "map50": accuracy["fp32"]["map50"], "accuracy": accuracy})
    else:
        click.echo(f"mAP@0.5 {accuracy['fp32']['map50']:.3f} in FP32, {accuracy['cpu']['map50']:.3f} in INT8")
        click.echo(f"Next: edge-sdk export {best} {'--fp16' if accuracy['failures'] else '--int8'}")


def _default_run(resume: bool) -> Path:
    unused = next(number for number in count(1) if not Path("runs", f"train{number}").exists())
    return Path("runs", f"train{max(1, unused - 1) if resume else unused}")
