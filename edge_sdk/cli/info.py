"""`edge-sdk info`."""

from pathlib import Path
from typing import Any

import click

from edge_sdk.cli import common
from edge_sdk.runtime.bundle import Bundle


@click.command("info")
@click.argument("model", type=common.PATH, required=False)
@click.option("--arch", help="Describe an untrained network with the three mask classes.")
@common.json_option
def command(model: Path | None, arch: str | None, as_json: bool) -> None:
    """Describe a bundle, a checkpoint or an architecture. GFLOPs are at the first input size."""
    if model and arch:
        raise click.UsageError("give MODEL or --arch, not both")
    loaded = None if arch else common.load_model(model)
    if isinstance(loaded, Bundle):
        report = {**loaded.spec.to_json(), "precision": loaded.precision, "plugins": loaded.plugins, **loaded.facts}
    else:
        report = _describe_network(loaded, arch)
    if as_json:
        common.print_json(report)
        return
    rows = {
        "architecture": report["arch"],
        "classes": ", ".join(report["classes"]),
        "input sizes": ", ".join(map(str, report["sizes"])),
        "precision": report.get("precision"),
        "thresholds": f"conf {report['conf']}, iou {report['iou']}",
        "parameters": f"{report['parameters']:,}",
        "GFLOPs": report["gflops"],
    }
    if accuracy := report.get("accuracy"):
        scores = (f"{accuracy[graph]['map50']:.3f} {graph.upper()}" for graph in ("fp32", "cpu", "gpu"))
        rows["stored mAP@0.5"] = f"{', '.join(scores)} (simulated), on {accuracy['fp32']['images']} images"
    common.print_table(rows.items())


def _describe_network(checkpoint: Any, arch: str | None) -> dict[str, Any]:
    with common.needs("export"):
        from edge_sdk.data.class_names import MASK_LABELS
        from edge_sdk.networks.checkpoint import Checkpoint
        from edge_sdk.networks.cost import cost_of
        from edge_sdk.networks.registry import build_network
        from edge_sdk.spec import ModelSpec

    if arch:
        network = build_network(arch, len(MASK_LABELS))
        checkpoint = Checkpoint(ModelSpec(arch, MASK_LABELS, network.head), network)
    return {
        **checkpoint.spec.to_json(),
        **cost_of(checkpoint.network, checkpoint.spec.sizes[0]),
        "training": checkpoint.training,
        "accuracy": checkpoint.int8 and checkpoint.int8["accuracy"],
    }
