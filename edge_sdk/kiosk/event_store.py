"""The event log's SQLite file, and the ways of reading it while a kiosk writes."""

import csv
import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timezone
from pathlib import Path

from edge_sdk.errors import EdgeSdkError

FORMAT_VERSION, APPLICATION_ID = 1, 0x45444745  # "EDGE"
FIELDS = ("camera", "verdict", "visit", "revision", "score", "state", "detail", "time", "id")  # in `Event`'s order
COLUMNS = ", ".join(FIELDS)

_SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, camera TEXT, verdict TEXT, visit TEXT, revision INTEGER NOT NULL, score REAL,
    state TEXT, detail TEXT, time REAL NOT NULL, id TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE delivery (sequence INTEGER NOT NULL);
INSERT INTO delivery VALUES (0);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def connect(path: Path, *, writing: bool = False) -> sqlite3.Connection:
    """Writing makes the file if there is none. Raises sqlite3.Error, or EdgeSdkError if it is not an event log."""
    address = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'ro'}"
    database = sqlite3.connect(address, timeout=0.05 if writing else 5, uri=True, check_same_thread=False)
    try:
        if writing and not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
        owner, version = (
            database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
        )
        if owner != APPLICATION_ID:
            raise EdgeSdkError(f"{path} is not an edge-sdk event log")
        if version > FORMAT_VERSION:
            raise EdgeSdkError(f"{path} has format {version}, which needs a newer edge-sdk")
        # A commit then survives `kill -9` without waiting for the disk. Checkpoints, which do wait, are made elsewhere.
        database.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -256")
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(connect(path)) as database:
            yield database
    except sqlite3.Error as error:
        raise EdgeSdkError(f"cannot read the event log {path}: {error}") from error


def csv_chunks(path: Path) -> Iterator[str]:
    """Every event, oldest first, with times in UTC. Each chunk is one read, so a slow reader blocks nothing."""
    after, rows = 0, [list(FIELDS)]
    while True:
        with _reading(path) as database:
            query = f"SELECT sequence, {COLUMNS} FROM events WHERE sequence > ? ORDER BY sequence LIMIT 2000"
            found = database.execute(query, [after]).fetchall()
        for _, *values, time, identity in found:
            rows.append(
                [
                    *map(_inert, values),
                    datetime.fromtimestamp(time, timezone.utc).isoformat(timespec="milliseconds"),
                    identity,
                ]
            )
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        yield text.getvalue()
        if not found:
            return
        after, rows = found[-1][0], []


def _inert(value: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def visits_by_hour(path: Path, since: float) -> list[tuple[int, str, int]]:
    """Rows of (the hour's start, verdict, visits). A visit counts once, with its last verdict."""
    last = "SELECT max(sequence), time, verdict FROM events WHERE time >= ? AND visit IS NOT NULL GROUP BY visit"
    with _reading(path) as database:
        query = f"SELECT CAST(time / 3600 AS INTEGER) * 3600, verdict, count(*) FROM ({last}) GROUP BY 1, 2"
        return database.execute(query, [since]).fetchall()
