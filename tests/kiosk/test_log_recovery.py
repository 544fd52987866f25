"""The event log with a wrong clock, a damaged file and a full disk."""

import csv
import io
import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from servers import until
from toolchain import STORED, disk_full_at

from edge_sdk import EdgeSdkError
from edge_sdk.kiosk import Event, EventLog
from edge_sdk.kiosk.event_csv import events_csv
from edge_sdk.kiosk.sqlite_pages import PAGE_BYTES

DAY = 86400
YEAR = 365 * DAY
TRUE_START = 1_800_000_000


class Machine:
    """Its wall clock is `error` seconds from the true time."""

    def __init__(self):
        self.true_time = TRUE_START
        self.error = 0
        self.reboot()

    def reboot(self, off_seconds=0):
        self.true_time += off_seconds
        self.booted_at = self.true_time
        self.boot_id = os.urandom(8).hex()

    def run(self, log, seconds):
        """Time passes, and then comes a visitor, whose visit is named by the true time."""
        self.true_time += seconds
        log.append([Event("door", "pass", str(self.true_time))])
        log._maintain_once(last_round=False)


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("edge_sdk.kiosk.event_log._MAINTENANCE_SECONDS", 0.01)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(time, "time", lambda: machine.true_time + machine.error)
    monkeypatch.setattr("edge_sdk.kiosk.timeline.uptime", lambda: machine.true_time - machine.booted_at)
    monkeypatch.setattr("edge_sdk.kiosk.timeline.boot_id", lambda: machine.boot_id)
    monkeypatch.setattr("edge_sdk.kiosk.timeline._LONGEST_PAUSE_SECONDS", 10 * DAY)
    # `Machine.run` does the maintenance, so that no thread sees one fake clock changed before the other.
    monkeypatch.setattr("edge_sdk.kiosk.event_log._MAINTENANCE_SECONDS", 3600)
    return machine


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log" / "events.sqlite"


def rows(path):
    return list(csv.DictReader(io.StringIO("".join(events_csv(path)))))


def errors_and_marks(path):
    """For each visitor: how far the stored time is from the true one, and what the CSV says of it."""
    with closing(sqlite3.connect(path)) as database:
        errors = database.execute("SELECT time - visit FROM events WHERE visit IS NOT NULL ORDER BY sequence")
        marks = (row["clock"] for row in rows(path) if row["visit"])
        return [(round(error), mark) for (error,), mark in zip(errors, marks, strict=True)]


def visits(count):
    return [Event("입구", "pass", f"visit{number}", score=0.5) for number in range(count)]


def write_log(path, events):
    with EventLog(path) as log:
        log.append(events)


def visit_ids(path):
    return [row["id"] for row in rows(path) if row["visit"]]


def ids(events):
    return [event.id for event in events]


def test_times_from_a_clock_that_started_in_1970_are_corrected(path, machine):
    with EventLog(path) as log:
        machine.run(log, 5)
    machine.reboot(off_seconds=60)
    machine.error = -machine.true_time
    with EventLog(path) as log:
        machine.run(log, 5)
        assert errors_and_marks(path)[1][1] == "uncertain"
        machine.error = 0
        machine.run(log, 5)
    assert errors_and_marks(path) == [(0, ""), (0, "corrected"), (0, "")]
    assert [row["state"] for row in rows(path)].count("clock_changed") == 1


@pytest.mark.parametrize("error", [YEAR, -YEAR, -TRUE_START, 3600])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_clock_that_is_wrong_for_3_s_is_corrected(path, machine, error, restarts):
    log = EventLog(path, max_days=0.01)
    for machine.error in (0, error, 0):
        if restarts:
            log.close()
            log = EventLog(path, max_days=0.01)
        machine.run(log, 3)
    log.close()
    assert errors_and_marks(path) == [(0, ""), (0, "corrected"), (0, "")]


@pytest.mark.parametrize("error", [YEAR, -DAY])
def test_a_plausible_time_is_uncertain_until_the_new_one_has_held(path, machine, error):
    machine.error = error
    with EventLog(path) as log:
        machine.run(log, 20)
        machine.error = 0
        machine.run(log, 0)
        assert errors_and_marks(path) == [(error, "uncertain"), (0, "")]
        machine.run(log, 600)
    assert errors_and_marks(path) == [(0, "corrected"), (0, ""), (0, "")]


def test_no_sequence_of_wrong_clocks_and_reboots_loses_an_event_or_leaves_a_wrong_time_unmarked(path, machine):
    chance = random.Random(0)
    for error in [chance.choice([0, 0, YEAR, 20 * YEAR, -TRUE_START]) for _ in range(25)] + [0]:
        if chance.random() < 0.5:
            machine.reboot(off_seconds=chance.choice([30, DAY]))
        machine.error = error
        with EventLog(path) as log:
            machine.run(log, chance.choice([1, 100]))
    results = errors_and_marks(path)
    assert len(results) == 26
    assert all(error == 0 or mark == "uncertain" for error, mark in results)


@pytest.mark.parametrize("first_error", [0, YEAR, -TRUE_START])
def test_events_still_expire_as_time_really_passes(path, machine, first_error):
    machine.error = first_error
    for _ in range(30):
        with EventLog(path, max_days=10) as log:
            machine.run(log, 0.5 * DAY)
        machine.reboot(off_seconds=0.5 * DAY)
        machine.error = 0
    assert len(errors_and_marks(path)) in (10, 11)


def test_a_log_from_before_spans_is_safe_from_a_clock_that_is_ahead(path, machine):
    path.parent.mkdir()
    shutil.copy(STORED / "events-1.sqlite", path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE events SET time = ? WHERE id = 'b'", [TRUE_START])
    machine.error = YEAR
    with EventLog(path) as log:
        machine.run(log, 3)
    assert [row["id"] for row in rows(path)][:2] == ["a", "b"]


def overwrite(path, offset, content):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)


def test_a_repair_brings_back_no_deleted_event(path):
    events = visits(500)
    with EventLog(path, max_events=10) as log:
        log.append(events)
    overwrite(path, 0, bytes(PAGE_BYTES))
    with EventLog(path) as log:
        assert "salvaged" in log.damage
    assert visit_ids(path) == [event.id for event in events[-10:]]


def test_any_zeroed_page_costs_only_its_own_events(path, tmp_path):
    events = [*visits(150), Event("door", "pass", "long", detail="x" * 9000)]
    write_log(path, events)
    content = path.read_bytes()
    for start in range(0, len(content), PAGE_BYTES):
        page = content[start : start + PAGE_BYTES]
        copy = Path(shutil.copy(path, tmp_path / f"{start}.log"))
        overwrite(copy, start, bytes(PAGE_BYTES))
        damaged = copy.read_bytes()
        with EventLog(copy) as log:
            assert "salvaged" in log.damage
        expected = [event.id for event in events[:-1] if event.id.encode() not in page]
        assert [event_id for event_id in visit_ids(copy) if event_id != events[-1].id] == expected
        assert Path(f"{copy}.damaged-1").read_bytes() == damaged
    with EventLog(tmp_path / "0.log") as log:
        assert events[-1] in [event for _, event in log.pending(999)]


def test_events_lost_to_damage_are_counted(path):
    events = visits(300)
    write_log(path, events)
    start = path.read_bytes().index(events[150].id.encode()) // PAGE_BYTES * PAGE_BYTES
    overwrite(path, start, bytes(PAGE_BYTES))
    with EventLog(path) as log:
        assert log.lost == len(events) - len(visit_ids(path)) > 0


def test_random_damage_never_stops_the_log_or_its_readers(path, tmp_path):
    chance = random.Random(0)
    write_log(path, visits(150))
    size = path.stat().st_size
    for number in range(25):
        offset = chance.choice([chance.randrange(size), chance.randrange(40, 100), PAGE_BYTES - chance.randrange(900)])
        copy = Path(shutil.copy(path, tmp_path / f"{number}.sqlite"))
        overwrite(copy, offset, chance.randbytes(chance.choice([1, 16, 512])))
        new = visits(1)
        write_log(copy, new)
        assert visit_ids(copy)[-1:] == ids(new)


@pytest.mark.parametrize("size", [0, 10, 70, 100, PAGE_BYTES, 6 * PAGE_BYTES + 2000])
def test_a_log_that_was_cut_goes_on_and_shows_it_until_the_old_file_is_removed(path, size):
    events = visits(300)
    write_log(path, events)
    os.truncate(path, size)
    whole_pages = path.read_bytes()[: size - size % PAGE_BYTES]
    new = visits(1)
    write_log(path, new)
    saved = visit_ids(path)
    assert {event.id for event in events if event.id.encode() in whole_pages} <= set(saved)
    assert saved[-1:] == ids(new)
    with EventLog(path) as log:
        assert "events.sqlite.damaged-1" in log.damage
        path.with_name("events.sqlite.damaged-1").unlink()
        until(lambda: not log.damage)


def test_a_header_that_damage_has_made_read_only_is_repaired(path):
    events = visits(3)
    write_log(path, events[:2])
    overwrite(path, 18, b"\xff")
    write_log(path, events[2:])
    assert visit_ids(path) == ids(events)


def test_a_log_of_a_newer_format_is_not_taken_for_a_damaged_one(path):
    write_log(path, visits(1))
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    with pytest.raises(EdgeSdkError, match="needs a newer"):
        EventLog(path)


def test_a_damaged_log_of_format_1_is_salvaged(path):
    path.parent.mkdir()
    shutil.copy(STORED / "events-1.sqlite", path)
    before = rows(path)
    overwrite(path, 0, bytes(PAGE_BYTES))
    with EventLog(path, delivering=True) as log:
        assert [event.state or event.id for _, event in log.pending(9)] == ["b", "log_repaired"]
    assert rows(path)[:2] == before


@pytest.mark.parametrize(
    "remove",
    [
        lambda path: path.unlink(),
        lambda path: Path(f"{path}-wal").unlink(),
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.parent.rename(path.parent.with_name("moved")),
        lambda path: overwrite(path, 2 * PAGE_BYTES, bytes(PAGE_BYTES)),  # the top of the index
    ],
)
def test_a_log_that_is_deleted_or_damaged_in_use_loses_nothing(path, remove, monkeypatch):
    monkeypatch.setattr("edge_sdk.kiosk.event_log._MAINTENANCE_SECONDS", 3600)
    events = visits(303)
    write_log(path, events[:300])
    with EventLog(path, delivering=True) as log:
        log.append(events[300:301])
        remove(path)
        log.append(events[301:302])
        log._maintain_once(last_round=False)
        assert log.damage
        assert not log.fault
        log.append(events[302:])
        assert [event for _, event in log.pending(9) if event.visit] == events[300:]
        assert visit_ids(path) == ids(events)


@pytest.mark.parametrize("backlog", [None, 0, 2])
def test_events_wait_when_the_disk_is_full_at_the_start(path, backlog):
    old = [] if backlog is None else visits(3)
    if old:
        with EventLog(path, delivering=True) as log:
            log.append(old)
            log.acknowledge(len(old) - backlog)
    new = visits(3)
    with disk_full_at(0):
        log = EventLog(path, delivering=True)
        log.append(new)
        fault = log.fault
        (first, _), (second, _) = log.pending(2)
        log.acknowledge(first)
    with log:
        until(lambda: not log.fault)
        log.acknowledge(second)  # the broker's answer comes late
        still_to_deliver = [event for _, event in log.pending(9)]
        assert not log.damage
    assert fault
    assert visit_ids(path) == ids(old + new)
    assert still_to_deliver == {None: new[2:], 0: new[1:], 2: old[1:] + new}[backlog]
