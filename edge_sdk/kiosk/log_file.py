"""The file under an `EventLog`: opens it, notices when it is damaged or gone, and puts a sound one in its place."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from edge_sdk.kiosk.event_store import connect
from edge_sdk.kiosk.log_damage import is_damaged, is_marked_read_only, is_sound, salvage

_WAL = "-wal"
_SHARED_MEMORY = "-shm"
_CHECK_SECONDS = 3600


class Repair(NamedTuple):
    story: str
    lost_events: int = 0


class _Stamp(NamedTuple):
    size: int
    changed_at: int


class LogFile:
    """Its methods raise OSError or sqlite3.Error while the disk refuses them, and can be called again later."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock_file = FileLock(f"{path}.lock", timeout=0, thread_local=False)
        self._connections = ExitStack()
        self._database: sqlite3.Connection | None = None
        self._checkpoints: sqlite3.Connection | None = None  # they wait for the disk, so they have their own
        self._inodes: list[int | None] = []
        self._stamp: _Stamp | None = None
        self._checked_at = 0.0

    def open(self) -> tuple[sqlite3.Connection, Repair | None]:
        """Returns a connection to a sound log, and the repair that it needed, if any.

        Raises EdgeSdkError for a file that is not this SDK's to change, and `filelock.Timeout` if it is in use.
        """
        self._lock_file.release()  # its file may have been deleted
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock_file.acquire()
        repair = self._repair()
        self._disconnect()
        self._database = self._connections.enter_context(closing(connect(self.path, writing=True)))
        self._checkpoints = self._connections.enter_context(closing(connect(self.path, writing=True)))
        self._inodes = self._present_inodes()
        self._stamp = self._present_stamp()
        self._checked_at = time.monotonic()
        return self._database, repair

    def is_intact(self, *, suspect: bool) -> bool:
        """It reads the whole file only if it is `suspect`, if another program has changed it, and once an hour."""
        if self._present_inodes() != self._inodes or not Path(self._lock_file.lock_file).exists():
            return False
        stamp = self._present_stamp()
        if not suspect and stamp == self._stamp and time.monotonic() - self._checked_at < _CHECK_SECONDS:
            return True
        self._stamp = stamp
        self._checked_at = time.monotonic()
        return not is_damaged(self.path)

    def checkpoint(self) -> None:
        """Call `is_intact` just before, since this hides any other program's change."""
        assert self._checkpoints
        with suppress(sqlite3.Error):  # writing reports it
            self._checkpoints.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self._stamp = self._present_stamp()

    def close(self) -> None:
        self._disconnect()
        self._lock_file.release()

    def _repair(self) -> Repair | None:
        new_path = self.path.with_name(f".{self.path.name}.new")
        repair = None
        try:
            if self._database and self._present_inodes() != self._inodes and self._copy_open_log(new_path):
                repair = Repair("it was deleted or replaced while in use, and has been restored whole")
            elif self.path.exists() and (is_damaged(self.path) or is_marked_read_only(self.path)):
                with _new_log(new_path) as new:
                    saved, missing = salvage(self.path, new)
                others = f"about {missing} are lost" if missing else "any others are lost"
                repair = Repair(f"it was damaged: {saved} events were salvaged, and {others}", missing)
            elif self.path.exists():
                return None
            else:
                with _new_log(new_path):  # in place, a full disk would leave it looking damaged
                    if self._database:
                        repair = Repair("it was deleted while in use, and could not be restored")
            self._disconnect()
            _set_aside(self.path)
            new_path.replace(self.path)
        finally:
            with suppress(OSError):
                _remove(new_path)
        return repair

    def _copy_open_log(self, new_path: Path) -> bool:
        """A deleted file can be read for as long as it is open. Returns whether it was sound."""
        assert self._database
        try:
            if not is_sound(self._database):
                return False
        except sqlite3.Error:
            return False
        with _new_log(new_path) as new:
            self._database.backup(new)
        return True

    def _disconnect(self) -> None:
        self._database = None
        self._checkpoints = None
        self._connections.close()

    def _present_inodes(self) -> list[int | None]:
        inodes: list[int | None] = []
        for path in _files_of(self.path):
            try:
                inodes.append(path.stat().st_ino)
            except OSError:
                inodes.append(None)
        return inodes

    def _present_stamp(self) -> _Stamp | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return _Stamp(status.st_size, status.st_mtime_ns)


def damaged_copies(path: Path) -> list[Path]:
    """The files that have been set aside from this log."""
    prefix = f"{path.name}.damaged-"
    with suppress(OSError):
        return sorted(file for file in path.parent.iterdir() if file.name.startswith(prefix) and _is_main_file(file))
    return []


@contextmanager
def _new_log(path: Path) -> Iterator[sqlite3.Connection]:
    """When the block ends, all is in the main file. Closing would see to that too, but would not report a full disk."""
    _remove(path)
    with closing(connect(path, writing=True)) as database:
        yield database
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _set_aside(path: Path) -> None:
    names = (_beside(path, f".damaged-{number}") for number in count(1))
    kept = next(name for name in names if not name.exists())
    if path.exists():
        with suppress(FileNotFoundError):
            _beside(path, _WAL).replace(_beside(kept, _WAL))
        path.replace(kept)
    _remove(path)


def _remove(path: Path) -> None:
    for file in _files_of(path):
        file.unlink(missing_ok=True)


def _files_of(path: Path) -> list[Path]:
    return [path, _beside(path, _WAL), _beside(path, _SHARED_MEMORY)]


def _is_main_file(path: Path) -> bool:
    return not path.name.endswith((_WAL, _SHARED_MEMORY))


def _beside(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)
