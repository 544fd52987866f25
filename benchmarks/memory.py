"""How much memory a running process has to itself, on Linux."""

import re
from pathlib import Path


def resident_mb(pid: int) -> float:
    """Without the pages of libraries and mapped files, which the kernel drops and reads back as it likes."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    if not found:
        raise ProcessLookupError(f"process {pid} has ended")
    return int(found[1]) * 1024 / 1e6
