"""Keeps events on disk within bounds, and remembers which have been delivered."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path

from filelock import FileLock, Timeout

from edge_sdk.errors import EdgeSdkError
from edge_sdk.files import PathLike
from edge_sdk.kiosk.event import Event
from edge_sdk.kiosk.event_store import COLUMNS, FIELDS, connect

log = logging.getLogger(__name__)

MOST_UNWRITTEN = 20_000  # events held in memory while the disk refuses them
_UPKEEP_SECONDS, _CHUNK = 1.0, 2000
_INSERT = f"INSERT INTO events (sequence, {COLUMNS}) VALUES (?{', ?' * len(FIELDS)})"
_values = attrgetter(*FIELDS)


class EventLog:
    """One process writes a log at a time. Events that the disk refuses wait in memory, and can still be delivered.

    Args:
        max_events: the oldest beyond this many are deleted, delivered or not.
        max_days: older ones are deleted; with `delivering`, only once they have been delivered.
    """

    def __init__(
        self, path: PathLike, *, max_events: int = 1_000_000, max_days: float = 90, delivering: bool = False
    ) -> None:
        self.path, self._max_events, self._max_days, self._delivering = Path(path), max_events, max_days, delivering
        self.fault: str | None = None  # why the disk refuses writes, while it does
        self.lost = 0  # events given up before they were written or, with `delivering`, delivered
        self._unwritten: deque[tuple[int, Event]] = deque()
        self._lock, self._closing = threading.Lock(), threading.Event()
        try:
            with ExitStack() as owned:
                owned.enter_context(FileLock(f"{self.path}.lock", timeout=0, thread_local=False))
                self._database = owned.enter_context(closing(connect(self.path, writing=True)))
                checkpoints = owned.enter_context(closing(connect(self.path, writing=True)))
                self._delivered = self._stored_delivered = self._one("SELECT sequence FROM delivery")
                self._last = max(self._one("SELECT ifnull(max(sequence), 0) FROM events"), self._delivered)
                self._owned = owned.pop_all()
        except Timeout:
            raise EdgeSdkError(f"another kiosk is writing to {self.path}") from None
        except (sqlite3.Error, OSError) as error:
            raise EdgeSdkError(f"cannot open the event log {self.path}: {error}") from error
        self._upkeep = threading.Thread(target=self._keep_up, args=[checkpoints], name="event log", daemon=True)
        self._upkeep.start()

    def append(self, events: Sequence[Event]) -> None:
        """Returns with the events safe from `kill -9`, unless there is a `fault`. It never raises for one."""
        with self._lock:
            self._unwritten.extend(enumerate(events, self._last + 1))
            self._last += len(events)
            if not self.fault:
                self._write()
            while len(self._unwritten) > MOST_UNWRITTEN:
                self.lost += self._unwritten.popleft()[0] > self._delivered

    @property
    def undelivered(self) -> int:
        return self._last - self._delivered

    def pending(self, limit: int) -> list[tuple[int, Event]]:
        """The oldest events not yet acknowledged, each with its sequence number."""
        with self._lock:
            query = f"SELECT sequence, {COLUMNS} FROM events WHERE sequence > ? ORDER BY sequence LIMIT ?"
            stored = [(row[0], Event(*row[1:])) for row in self._database.execute(query, [self._delivered, limit])]
            return stored or list(islice((pair for pair in self._unwritten if pair[0] > self._delivered), limit))

    def acknowledge(self, sequence: int) -> None:
        """All up to this one have been delivered. After a crash, the last second's may be offered again."""
        with self._lock:
            self._delivered = max(self._delivered, sequence)

    def close(self) -> None:
        self._closing.set()
        self._upkeep.join()
        if self._unwritten:
            log.error("%d events could not be written to %s: %s", len(self._unwritten), self.path, self.fault)
        self._owned.close()

    def __enter__(self) -> "EventLog":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _one(self, query: str, *values: float) -> int:
        return self._database.execute(query, values).fetchone()[0]

    def _write(self) -> None:
        try:
            with self._database:
                self._database.executemany(
                    _INSERT, ((sequence, *_values(event)) for sequence, event in self._unwritten)
                )
                if self._delivered != self._stored_delivered:
                    self._database.execute("UPDATE delivery SET sequence = ?", [self._delivered])
        except sqlite3.Error as error:
            if not self.fault:
                log.warning("cannot write to %s (%s), so events wait in memory", self.path, error)
            self.fault = str(error)
        else:
            self._unwritten.clear()
            self.fault, self._stored_delivered = None, self._delivered

    def _keep_up(self, checkpoints: sqlite3.Connection) -> None:
        last_round = False
        while not last_round:
            last_round = self._closing.wait(_UPKEEP_SECONDS)
            with suppress(sqlite3.Error):  # writing reports it
                while self._prune() == _CHUNK:
                    time.sleep(0.001)  # lets a waiting `append` in
            with self._lock:
                self._write()
            with suppress(sqlite3.Error):
                checkpoints.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _prune(self) -> int:
        """Delete up to a chunk of each kind of surplus. Returns the size of the larger."""
        with self._lock:
            first = self._one("SELECT ifnull(min(sequence), ?) FROM events", self._last + 1)
            cut = min(self._last - self._max_events, first + _CHUNK - 1)
            old = "SELECT sequence FROM events WHERE time < ? AND +sequence <= ? LIMIT ?"
            bounds = [time.time() - 86400 * self._max_days, self._delivered if self._delivering else self._last, _CHUNK]
            with self._database:
                surplus = self._database.execute("DELETE FROM events WHERE sequence <= ?", [cut]).rowcount
                expired = self._database.execute(f"DELETE FROM events WHERE sequence IN ({old})", bounds).rowcount
            if self._delivering and cut > self._delivered:
                self.lost, self._delivered = self.lost + min(surplus, cut - self._delivered), cut
            return max(surplus, expired)
