"""Keeps timed waits short when the clock is set back, on the Python of JetPack 6.

Before 3.11, Python gives the system a wall-clock deadline for each wait on a lock, event or condition. If the clock
then goes back by a year, the wait lasts a year. A signal makes Python work out the deadline afresh.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep, time

_WAITS_GO_BY_THE_WALL_CLOCK = sys.version_info < (3, 11)
_POLL_SECONDS = 0.1
_NUDGE = signal.SIGURG  # which is ignored wherever it has no handler


@contextmanager
def safe_from_clock_changes() -> Iterator[None]:
    """It works once the main thread has entered it, since only that thread can give the signal a handler."""
    if not _WAITS_GO_BY_THE_WALL_CLOCK:
        yield
        return
    if threading.current_thread() is threading.main_thread() and signal.getsignal(_NUDGE) == signal.SIG_DFL:
        signal.signal(_NUDGE, lambda *_: None)  # it stays, because another thread may be the one to leave
    done = threading.Event()
    threading.Thread(target=_watch_clock, args=[done], name="clock", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _watch_clock(done: threading.Event) -> None:
    setting = time() - monotonic()
    while not done.is_set():
        sleep(_POLL_SECONDS)  # unlike `done.wait`, this does not go by the wall clock
        previous_setting = setting
        setting = time() - monotonic()
        if setting < previous_setting - _POLL_SECONDS:
            _nudge_threads()


def _nudge_threads() -> None:
    for thread in threading.enumerate():
        if thread.ident and thread.is_alive():
            with suppress(OSError):  # it has just ended
                signal.pthread_kill(thread.ident, _NUDGE)
