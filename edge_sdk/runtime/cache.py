"""Keeps what is slow to build: engines, and compiled kernels. An entry is named by all that it depends on."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock

from edge_sdk.errors import EdgeSdkError
from edge_sdk.files import write_file

log = logging.getLogger(__name__)

_DIGEST = hashlib.sha256().digest_size


def cache_folder() -> Path:
    if chosen := os.environ.get("EDGE_SDK_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "edge-sdk")  # noqa: PTH111


def cached(
    kind: str,
    key: Sequence[bytes | str],
    build: Callable[[], bytes],
    *,
    rebuild: bool = False,
    folder: Path | None = None,
) -> bytes:
    """The entry for `key`, built if it is missing or damaged. Processes that ask at once build it once."""
    parts = (hashlib.sha256(part if isinstance(part, bytes) else part.encode()).digest() for part in key)
    name = hashlib.sha256(b"".join(parts)).hexdigest()[:32]
    path = (folder or cache_folder()) / f"{name}.{kind}"
    with ExitStack() as stack:
        with suppress(OSError):  # a read-only cache can still be read
            stack.enter_context(FileLock(f"{path}.lock"))
        with suppress(OSError):
            stored = path.read_bytes()
            if not rebuild and stored[:_DIGEST] == hashlib.sha256(name.encode() + stored[_DIGEST:]).digest():
                return stored[_DIGEST:]
        content = build()
        try:
            write_file(path, hashlib.sha256(name.encode() + content).digest() + content)
        except EdgeSdkError as error:
            hint = "" if folder else "; EDGE_SDK_CACHE names another folder"
            log.warning("%s, so it will be built again next time%s", error, hint)
        return content
