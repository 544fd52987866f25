"""Reading and writing whole files, with errors that name them."""

import os
import uuid
from contextlib import suppress
from pathlib import Path

from edge_sdk.errors import EdgeSdkError

PathLike = str | os.PathLike[str]


def read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise EdgeSdkError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise EdgeSdkError(f"cannot read {str(path)!r}: {error}") from error


def read_text(path: Path) -> str:
    try:
        return read_file(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise EdgeSdkError(f"{path} is not UTF-8 text: save it as UTF-8") from None


def write_file(path: Path, content: bytes) -> None:
    """Write all of `content`, or leave what was at `path`."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise EdgeSdkError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def remove_file(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise EdgeSdkError(f"cannot remove {path}: {error.strerror}") from error


def walk(root: Path) -> list[Path]:
    """The files under a folder, in order, less hidden ones and what macOS adds to archives."""

    def refuse(error: OSError) -> None:
        raise EdgeSdkError(f"cannot read {error.filename}: {error.strerror}") from error

    files: list[Path] = []
    for folder, children, names in os.walk(root, onerror=refuse, followlinks=True):
        above = {parent.resolve() for parent in (Path(folder), *Path(folder).parents)}  # a link to one would loop
        visible = (name for name in children if not name.startswith(".") and name != "__MACOSX")
        children[:] = [name for name in visible if Path(folder, name).resolve() not in above]
        files += (Path(folder, name) for name in names if not name.startswith("."))
    return sorted(files)
