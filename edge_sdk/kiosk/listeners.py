"""Hands events to those who listen, so that none of them can hold up the cameras."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator

from edge_sdk.kiosk.event import Event

log = logging.getLogger(__name__)

BACKLOG = 1000


class Inbox:
    """One listener's events. If it falls BACKLOG behind, it loses the oldest."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque(maxlen=BACKLOG)
        self._changed, self._open, self._missed = threading.Condition(), True, 0

    def put(self, event: Event) -> None:
        with self._changed:
            self._missed += len(self._events) == BACKLOG
            self._events.append(event)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._open = False
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Event]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._events or not self._open)
                if not self._events:
                    return
                event, missed, self._missed = self._events.popleft(), self._missed, 0
            if missed:
                log.warning("a listener fell behind, and missed %d events", missed)
            yield event


def deliver(inbox: Inbox, callback: Callable[[Event], object]) -> None:
    for event in inbox:
        try:
            callback(event)
        except Exception:
            log.exception("an event callback raised")
