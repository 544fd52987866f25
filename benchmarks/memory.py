"""How much memory a running process has to itself, on Linux."""

import re
from pathlib import Path


def resident_mb(pid: int) -> float:
    """Without the pages of libraries and mapped files, which the kernel drops and reads back as it likes.

    It is 0 once the process has ended, until its parent has waited for it.
    """
    kilobytes = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return sum(map(int, kilobytes)) * 1024 / 1e6
