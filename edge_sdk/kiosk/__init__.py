"""From cameras to one verdict for each person. These parts need only the base install; `app` needs [kiosk]."""

from edge_sdk.kiosk.camera import Camera
from edge_sdk.kiosk.event import Event
from edge_sdk.kiosk.event_log import EventLog
from edge_sdk.kiosk.gate import Gate, Rules
from edge_sdk.kiosk.kiosk import Kiosk

__all__ = ["Camera", "Event", "EventLog", "Gate", "Kiosk", "Rules"]
