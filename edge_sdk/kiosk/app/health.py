"""How a running kiosk is doing, as JSON and as Prometheus metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from edge_sdk.kiosk.app.mqtt import Publisher
from edge_sdk.kiosk.camera import ONLINE
from edge_sdk.kiosk.event_log import EventLog
from edge_sdk.kiosk.kiosk import Kiosk

_STALLED_SECONDS = 5


@dataclass(frozen=True)
class Health:
    kiosk: Kiosk
    events: EventLog
    publisher: Publisher | None

    @property
    def working(self) -> bool:
        """Whether the loop and the model are. A restart cannot mend a camera, the disk or the broker."""
        return monotonic() - self.kiosk.heartbeat < _STALLED_SECONDS

    def report(self) -> dict[str, Any]:
        cameras = self.kiosk.status
        faults = {
            **{
                f"camera {name}": status.detail or status.state
                for name, status in cameras.items()
                if status.state != ONLINE
            },
            "model": None if self.working else "it has stopped working",
            "event log": self.events.fault,
            "mqtt": self.publisher and self.publisher.fault,
        }
        return {
            "ok": self.working and all(status.state == ONLINE for status in cameras.values()),
            "faults": {name: fault for name, fault in faults.items() if fault},
            "backend": self.kiosk.backend,
            "cameras": {name: status._asdict() for name, status in cameras.items()},
        }

    def collect(self) -> Iterator[Metric]:
        cameras = self.kiosk.status
        for family, name, about, value in (
            (
                GaugeMetricFamily,
                "camera_up",
                "1 while its frames are being judged",
                lambda status: status.state == ONLINE,
            ),
            (GaugeMetricFamily, "camera_fps", "Frames judged each second", lambda status: status.fps),
            (CounterMetricFamily, "camera_frames", "Frames received", lambda status: status.frames),
            (
                CounterMetricFamily,
                "camera_dropped_frames",
                "Frames passed over for newer ones",
                lambda status: status.dropped,
            ),
        ):
            metric = family(f"edge_sdk_{name}", about, labels=["camera"])
            for camera, status in cameras.items():
                metric.add_metric([camera], value(status))
            yield metric
        verdicts = CounterMetricFamily(
            "edge_sdk_verdicts", "Verdicts, revisions included", labels=["camera", "verdict"]
        )
        for (where, verdict), count in self.kiosk.verdicts.copy().items():
            verdicts.add_metric([str(where), verdict], count)
        yield verdicts
        yield GaugeMetricFamily("edge_sdk_model_up", "1 while the model works", self.working)
        yield GaugeMetricFamily("edge_sdk_event_log_up", "1 while events can be written", not self.events.fault)
        yield CounterMetricFamily("edge_sdk_events_lost", "Events given up at a limit", self.events.lost)
        if self.publisher:
            yield GaugeMetricFamily("edge_sdk_mqtt_up", "1 while the broker takes events", not self.publisher.fault)
            yield GaugeMetricFamily(
                "edge_sdk_events_undelivered", "Events waiting for the broker", self.events.undelivered
            )
