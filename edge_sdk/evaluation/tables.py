"""An evaluation's figures as tables, for the terminal and the report alike."""

from typing import Any

from edge_sdk.data.corruptions import SEVERITIES

Table = list[list[object]]  # the first row is the heading

_COLUMNS = {"boxes": "boxes", "ap40": "AP@0.4", "ap50": "AP@0.5", "ap50_interval": "95% interval"}
_COLUMNS |= {"ap50_95": "AP@0.5:0.95", "precision": "precision", "recall": "recall", "f1": "F1"}


def cell(value: object) -> str:
    """Floats get three decimals, a pair is a range, and None is a dash."""
    if isinstance(value, list):
        return " to ".join(map(cell, value))
    return f"{value:.3f}" if isinstance(value, float) else "-" if value is None else str(value)


def tables(report: dict[str, Any]) -> list[Table]:
    classes = [*report["classes"].items(), ("all", {key.replace("map", "ap"): value for key, value in report.items()})]
    result: list[Table] = [
        [["class", *_COLUMNS.values()], *([name, *map(row.get, _COLUMNS)] for name, row in classes)],
        [
            ["crowd level", "images", "boxes", "mAP@0.5"],
            *([name, *row.values()] for name, row in report["crowd_levels"].items()),
        ],
        [["face size, px", "boxes", "mAP@0.5"], *([name, *row.values()] for name, row in report["face_sizes"].items())],
    ]
    if "robustness" in report:
        heading = ["mAP@0.5 under", *(f"severity {severity}" for severity in SEVERITIES)]
        result.append([list(heading), *([name, *values] for name, values in report["robustness"].items())])
    cost = [
        f"{report['parameters']:,}",
        f"{report['gflops']:.2f}",
        f"{report['bytes'] / 1e6:.1f} MB",
        f"{report['fps']:.0f}",
    ]
    return [*result, [["parameters", "GFLOPs", "file size", "FPS at 720p"], list(cost)]]


def footnote(report: dict[str, Any]) -> str:
    return "{images} images on {backend}. Precision, recall and F1 are at a score of {conf}.".format_map(report)


def data_table(report: dict[str, Any]) -> Table:
    """What `data check` counted, with a column for each split."""
    splits = list(report["splits"].values())
    counts = {"images": "images", "no_label_file": "  with no label file", "no_boxes": "  with no boxes"}
    rows: Table = [
        ["", *report["splits"]],
        *([title, *(each[key] for each in splits)] for key, title in counts.items()),
    ]
    for key, title in (("classes", "boxes of {}"), ("face_sizes", "faces of {} px")):
        rows += ([title.format(name), *(each[key][name] for each in splits)] for name in splits[0][key])
    return rows
