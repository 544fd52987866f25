"""Tells a sound event log from a damaged one and from some other file, and salvages the events of a damaged one."""

import sqlite3
import struct
from contextlib import closing
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

from edge_sdk.errors import MALFORMED, EdgeSdkError
from edge_sdk.kiosk.event_store import APPLICATION_ID, FIELDS, FORMAT_VERSION, INSERT_EVENT, connect
from edge_sdk.kiosk.sqlite_pages import PAGE_BYTES, surviving_rows
from edge_sdk.kiosk.timeline import Span, load_spans

_SQLITE_MAGIC = b"SQLite format 3\0"
_HEADER = struct.Struct(">16s44xI4xI")  # the magic, user_version and application_id
_WRITE_VERSION_OFFSET = 18
_HIGHEST_WRITE_VERSION = b"\2"  # SQLite takes a file with a higher one to be read-only
_HIGHEST_FUTURE_FORMAT = 100  # a greater number is damage
_DATABASE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_SAMPLE_ROWS = 1000
_DAMAGED_SCHEMA_ERRORS = ("no such ", "unsupported file format")  # how SQLite's messages start
_LATEST_TIME = 2.5e11  # in the year 9892; Python's dates end soon after

_TEXT = (str, NoneType)
_NUMBER = (int, float)
# In the order of FIELDS.
_FIELD_TYPES: tuple[Any, ...] = (_TEXT, _TEXT, _TEXT, int, (*_NUMBER, NoneType), _TEXT, _TEXT, _NUMBER, str, _TEXT)


class Salvaged(NamedTuple):
    saved: int
    missing: int  # as far as gaps in the numbering show: events from either end of the log leave none


def is_damaged(path: Path) -> bool:
    """Reads the whole file. Raises EdgeSdkError if it is not ours to replace, and sqlite3.Error if it cannot tell."""
    if path.is_dir():
        raise EdgeSdkError(f"{path} is a folder, not an event log")
    if path.stat().st_size == 0:  # SQLite would take it for a new file, and delete its write-ahead log
        return True
    try:
        with closing(connect(path)) as database:
            return not is_sound(database)
    except EdgeSdkError:
        if not _was_a_log(path):
            raise
    except (sqlite3.Error, UnicodeDecodeError) as error:
        if not means_damage(error):
            raise
        if not _was_a_log(path):
            raise EdgeSdkError(f"{path} is not an edge-sdk event log") from None
    return True


def is_marked_read_only(path: Path) -> bool:
    """Damage that SQLite's checks pass. Closing the file drops this process's locks, so ask only before connecting."""
    with path.open("rb") as file:
        file.seek(_WRITE_VERSION_OFFSET)
        return file.read(1) > _HIGHEST_WRITE_VERSION


def is_sound(database: sqlite3.Connection) -> bool:
    """SQLite checks the file's structure, but not the names of columns or the types of values."""
    try:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        fields = FIELDS if version > 1 else FIELDS[:-1]
        database.execute(f"SELECT sequence, {', '.join(fields)} FROM events LIMIT 0")
        (delivery,) = database.execute(f"SELECT sequence, {'active' if version > 1 else 0} FROM delivery")
        has_right_values = _is_delivery(list(delivery)) and all(map(_is_span, load_spans(database)))
        return has_right_values and version > 0 and database.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",)
    except MALFORMED:
        return False


def means_damage(error: Exception) -> bool:
    """Python raises DatabaseError itself for a corrupt file, and its subclasses for everything else."""
    message_is_garbled = isinstance(error, UnicodeDecodeError)
    return type(error) is sqlite3.DatabaseError or message_is_garbled or str(error).startswith(_DAMAGED_SCHEMA_ERRORS)


def salvage(path: Path, new: sqlite3.Connection) -> Salvaged:
    """Copy what survives into a new log. If the record of delivery is lost, every event will be offered again."""
    delivered = 0
    with new:
        for rowid, values in surviving_rows(path):
            if event := _as_event(values):
                new.execute(INSERT_EVENT, [rowid, *event])
            elif rowid == 1 and _is_delivery(values):
                delivered = max(delivered, values[0])
        new.execute("UPDATE delivery SET sequence = ?, active = 1", [delivered])
    saved, first, last = new.execute("SELECT count(*), min(sequence), max(sequence) FROM events").fetchone()
    return Salvaged(saved, missing=max(last, delivered) - first + 1 - saved if saved else 0)


def _was_a_log(path: Path) -> bool:
    """Whether a file that cannot be opened may be set aside. It could be another file, named by mistake."""
    with path.open("rb") as file:
        magic, version, owner = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
    if owner == APPLICATION_ID:
        return not FORMAT_VERSION < version <= _HIGHEST_FUTURE_FORMAT
    if magic == _SQLITE_MAGIC and path.stat().st_size <= PAGE_BYTES:  # one page holds no table
        return True
    if magic != _SQLITE_MAGIC and path.suffix in _DATABASE_SUFFIXES:
        return True
    return any(_as_event(values) for _, values in islice(surviving_rows(path), _SAMPLE_ROWS))


def _as_event(values: list[Any]) -> list[Any] | None:
    """The fields of an event, if that is what a salvaged row is."""
    fields = values[1:]
    if len(fields) == len(FIELDS) - 1:  # format 1 has no door
        fields.append(None)
    if len(fields) != len(FIELDS) or not all(map(isinstance, fields, _FIELD_TYPES)):
        return None
    has_zeroed_text = any(isinstance(field, str) and "\0" in field for field in fields)
    return fields if 0 <= fields[FIELDS.index("time")] < _LATEST_TIME and not has_zeroed_text else None


def _is_delivery(values: list[Any]) -> bool:
    return 1 <= len(values) <= 2 and all(isinstance(value, int) for value in values)


def _is_span(span: Span) -> bool:
    return span.first >= 0 and max(abs(span.start_time), abs(span.end_time)) < _LATEST_TIME
