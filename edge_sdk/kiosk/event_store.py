"""The event log's SQLite file, and the ways of reading it while a kiosk writes."""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

from edge_sdk.errors import EdgeSdkError
from edge_sdk.kiosk.sqlite_pages import PAGE_BYTES
from edge_sdk.kiosk.timeline import ClockMarks, load_spans

FORMAT_VERSION = 2
APPLICATION_ID = 0x45444745  # "EDGE"
# In the order of the fields of `Event`.
FIELDS = ("camera", "verdict", "visit", "revision", "score", "state", "detail", "time", "id", "door")
COLUMNS = ", ".join(FIELDS)
# A salvage can find an event twice, and so can a write that is repeated after a repair.
INSERT_EVENT = f"INSERT OR IGNORE INTO events (sequence, {COLUMNS}) VALUES (?{', ?' * len(FIELDS)})"

_PAGE_EVENTS = 2000
_WRITER_WAIT_SECONDS = 0.05  # for a lock; the writer is the kiosk's loop, which must not stall
_READER_WAIT_SECONDS = 5

# Each script takes a log from the format before to this one. A new log goes through all of them.
_TO_FORMAT_1 = f"""
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, camera TEXT, verdict TEXT, visit TEXT, revision INTEGER NOT NULL, score REAL,
    state TEXT, detail TEXT, time REAL NOT NULL, id TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE delivery (sequence INTEGER NOT NULL);
INSERT INTO delivery VALUES (0);
PRAGMA application_id = {APPLICATION_ID};
"""
# Format 1 did not record whether it was being delivered. It was, if a broker ever acknowledged an event.
_TO_FORMAT_2 = """
ALTER TABLE events ADD COLUMN door TEXT;
ALTER TABLE delivery ADD COLUMN active INTEGER NOT NULL DEFAULT 0;
UPDATE delivery SET active = sequence > 0;
"""
_MIGRATIONS = (_TO_FORMAT_1, _TO_FORMAT_2)


class Page(NamedTuple):
    """The sequence numbers of as many events as a reader holds at once."""

    first: int
    last: int


class Period(NamedTuple):
    """In Unix seconds. The end is not part of it."""

    start: float
    end: float

    @classmethod
    def of_days(cls, first: date | None, last: date | None) -> "Period":
        """Local days, both included, each as long as daylight saving makes it. None sets no limit."""
        start = _local_midnight(first, days_later=0) if first else -math.inf
        end = _local_midnight(last, days_later=1) if last else math.inf
        return cls(start, end)

    def holds(self, time: float) -> bool:
        return self.start <= time < self.end


def _local_midnight(day: date, days_later: int) -> float:
    try:
        return datetime.fromordinal(day.toordinal() + days_later).timestamp()
    except (ValueError, OverflowError):  # at either end of the calendar
        return -math.inf if day.year == date.min.year else math.inf


def connect(path: Path, *, writing: bool = False) -> sqlite3.Connection:
    """Writing makes the file if there is none, and migrates an older format. Reading changes nothing.

    Raises sqlite3.Error, or EdgeSdkError if it is not an event log.
    """
    mode = "rwc" if writing else "ro"
    timeout = _WRITER_WAIT_SECONDS if writing else _READER_WAIT_SECONDS
    address = f"{path.absolute().as_uri()}?mode={mode}"
    if not writing and not Path(f"{path.resolve()}-wal").exists():
        address += "&immutable=1"  # no kiosk has it open; otherwise SQLite would need to make files beside it
    database = sqlite3.connect(address, timeout=timeout, uri=True, check_same_thread=False)
    database.text_factory = methodcaller("decode", "utf-8", "replace")  # one damaged byte must not stop all reading
    try:
        if writing and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA journal_mode = WAL")
            _migrate(database, from_version=0)
        (owner,) = database.execute("PRAGMA application_id").fetchone()
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if owner != APPLICATION_ID:
            raise EdgeSdkError(f"{path} is not an edge-sdk event log")
        if version > FORMAT_VERSION:
            raise EdgeSdkError(f"{path} has format {version}, which needs a newer edge-sdk")
        if writing and version < FORMAT_VERSION:
            _migrate(database, from_version=version)
        # A commit then survives `kill -9` without waiting for the disk. Checkpoints, which do wait, are made elsewhere.
        database.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -256")
        # Only some builds of SQLite do this by default. Without it, a salvage would bring deleted events back.
        database.execute("PRAGMA secure_delete = ON")
    except BaseException:
        database.close()
        raise
    return database


def _migrate(database: sqlite3.Connection, from_version: int) -> None:
    """In one transaction, so that a log is never left between two formats."""
    scripts = "".join(_MIGRATIONS[from_version:])
    database.executescript(f"BEGIN; {scripts} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(connect(path)) as database:
            yield database
    except sqlite3.Error as error:
        raise EdgeSdkError(f"cannot read the event log {path}: {error}") from error


def clock_marks(path: Path) -> ClockMarks:
    with reading(path) as database:
        return ClockMarks(load_spans(database))


def pages_of(path: Path, period: Period) -> Iterator[Page]:
    """Runs of events that together hold all those of the period. With a wrong clock, they hold others too."""
    query = "SELECT min(sequence), max(sequence) FROM events WHERE time >= ? AND time < ?"
    with reading(path) as database:
        first, last = database.execute(query, period).fetchone()
    if first is not None:
        for start in range(first, last + 1, _PAGE_EVENTS):
            yield Page(start, start + _PAGE_EVENTS - 1)
