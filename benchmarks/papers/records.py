"""What is kept of a finished run: enough to compare it with any other, with neither its weights nor the images."""

import io
import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.results import write_json
from edge_sdk.evaluation.matches import ClassMatches, count_truths
from edge_sdk.files import write_file


@dataclass(frozen=True)
class Record:
    name: str
    seed: int
    conditions: dict[str, Any]  # runs are comparable only if these are equal
    figures: dict[str, Any]
    matches: dict[str, ClassMatches]  # on the validation sets pooled, for each class that has true boxes

    @property
    def images(self) -> int:
        return len(count_truths(self.matches.values()))

    def save(self, folder: Path) -> None:
        """The JSON file is written last, so a record that has one is whole."""
        path = folder / f"{self.name}-{self.seed}.json"
        arrays = {
            f"{label}/{field}": values
            for label, matches in self.matches.items()
            for field, values in asdict(matches).items()
        }
        packed = io.BytesIO()
        np.savez_compressed(packed, **arrays)
        write_file(path.with_suffix(".npz"), packed.getvalue())
        write_json(path, {**vars(self), "matches": list(self.matches)})

    @classmethod
    def load(cls, path: Path) -> "Record":
        stored = json.loads(path.read_bytes())
        with np.load(path.with_suffix(".npz")) as arrays:
            matches = {
                label: ClassMatches(*(arrays[f"{label}/{field.name}"] for field in fields(ClassMatches)))
                for label in stored["matches"]
            }
        return cls(**stored | {"matches": matches})


def load_records(folder: Path) -> list[Record]:
    return [Record.load(path) for path in sorted(folder.glob("*.json"))]
