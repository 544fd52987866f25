"""Trains every rung of the papers' ladders, and one run with GIS, for equal budgets, and says which steps gain.

Run it again with the same arguments to resume after an interruption. Start it several times at once to
share out the runs.
"""

import argparse
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from statistics import fmean

from filelock import FileLock, Timeout

from benchmarks.papers.ladders import LADDER_OF, LADDERS
from benchmarks.papers.records import Record, load_records
from benchmarks.papers.stored_scenes import CHUNK
from benchmarks.papers.trial import Budget, Trials
from benchmarks.papers.verdicts import Runs, mean_of, verdicts
from benchmarks.results import print_tables, run_command
from edge_sdk.errors import EdgeSdkError
from edge_sdk.evaluation.tables import Table
from edge_sdk.training import loop
from edge_sdk.training.device import prepare_device

log = logging.getLogger(__name__)


def plan(names: Sequence[str], seeds: int) -> list[tuple[str, int]]:
    """Every run's first seed, and then the others of each ladder's ends."""
    ends = [name for name in names if name in LADDER_OF[name].ends]
    return [(name, 0) for name in names] + [(name, seed) for seed in range(1, seeds) for name in ends]


def by_name(records: Sequence[Record]) -> Runs:
    runs = defaultdict(list)
    for record in records:
        runs[record.name].append(record)
    return {name: runs[name] for name in LADDER_OF if name in runs}


def tables(runs: Runs) -> Iterator[Table]:
    sets = list(next(iter(runs.values()))[0].figures["map50_by_set"])
    networks: Table = [["network", "seeds", "parameters", "gflops", "map50", *sets, "map50 corrupted"]]
    for name, seeds in runs.items():
        first = seeds[0].figures
        by_set = [fmean(record.figures["map50_by_set"][each] for record in seeds) for each in sets]
        corrupted = mean_of(seeds, "map50_corrupted") if "map50_corrupted" in first else None
        cost = [first["parameters"], first["gflops"]]
        networks.append([name, len(seeds), *cost, mean_of(seeds, "map50"), *by_set, corrupted])
    yield networks

    steps: Table = [["adds", "to", "gain in map50", "95% interval", "the paper's", "the claim"]]
    for ladder in LADDERS:
        for verdict in verdicts(ladder, runs):
            step = verdict.step
            steps.append([step.adds, step.before, verdict.gain, verdict.interval, step.claimed_gain, verdict.text])
    yield steps


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.papers", description=__doc__)
    parser.add_argument("--data", type=Path, action="append", required=True, help="to train on; repeatable")
    parser.add_argument(
        "--score-on", type=Path, action="append", default=[], help="repeatable; by default --data's validation images"
    )
    parser.add_argument("--epochs", type=int, required=True, help="for each run")
    parser.add_argument("--width", type=float, default=1)
    parser.add_argument("--crop", type=int, help="by default the recipe's")
    parser.add_argument("--batch", type=int, help="by default the recipe's")
    parser.add_argument("--lr", type=float, help="by default the recipe's")
    parser.add_argument("--stored-scenes", type=int, help=f"make this many once, for all runs; a multiple of {CHUNK}")
    parser.add_argument("--teacher", action="store_true", help="as in `edge-sdk train`")
    parser.add_argument("--seeds", type=int, default=1, help="for the two ends of each ladder")
    parser.add_argument(
        "--paper-recipes", action="store_true", help="each paper's optimiser and schedule, not the SDK's"
    )
    parser.add_argument("--only", nargs="+", choices=LADDER_OF, default=list(LADDER_OF))
    parser.add_argument("--device", default="auto")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs/papers"))
    parser.add_argument("--records", type=Path, help="the folder of finished runs' scores; by default OUTPUT/records")
    arguments = parser.parse_args(argv)
    if arguments.stored_scenes is not None and (arguments.stored_scenes < CHUNK or arguments.stored_scenes % CHUNK):
        parser.error(f"--stored-scenes is a multiple of {CHUNK}")
    return arguments


def run_if_new(trials: Trials, name: str, seed: int, folder: Path) -> None:
    records = load_records(folder)
    if any(record.conditions != trials.conditions for record in records):
        raise EdgeSdkError(f"{folder} holds runs with another budget or other data: choose another folder")
    if not any((record.name, record.seed) == (name, seed) for record in records):
        log.info("Training %s, seed %d", name, seed)
        trials.run(name, seed).save(folder)


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse(argv)
    budget = Budget(**{field.name: getattr(arguments, field.name) for field in fields(Budget)})
    folder = arguments.records or arguments.output / "records"
    trials = Trials(budget, arguments.data, arguments.score_on, prepare_device(arguments.device), arguments.output)
    for name, seed in plan(arguments.only, arguments.seeds):
        lock = arguments.output / "locks" / f"{name}-{seed}"
        with suppress(Timeout), FileLock(lock, timeout=0):  # a run that another process has is left to it
            run_if_new(trials, name, seed, folder)

    records = load_records(folder)
    if len(records) >= len(plan(list(LADDER_OF), arguments.seeds)):  # until then, another process may need it
        shutil.rmtree(arguments.output / loop.CACHE, ignore_errors=True)
    if records:
        print_tables(tables(by_name(records)))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    run_command(main)
