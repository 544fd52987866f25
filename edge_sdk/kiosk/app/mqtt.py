"""Delivers the event log to an MQTT broker, in order and at least once."""

import json
import logging
import sqlite3
import ssl
import threading
from dataclasses import asdict
from typing import Any

from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion

from edge_sdk.errors import EdgeSdkError
from edge_sdk.kiosk.app.config import MqttSection
from edge_sdk.kiosk.event_log import EventLog

log = logging.getLogger(__name__)

_WINDOW = 20  # events on their way at once, and so all that the client holds during an outage
_IDLE_SECONDS, _RETRY_SECONDS, _FAREWELL_SECONDS = 0.05, 5, 2.0


class Publisher:
    def __init__(self, events: EventLog, config: MqttSection) -> None:
        self._events, self._config = events, config
        self.fault: str | None = "not connected yet"
        self._replies: dict[int, Any] = {}  # the broker's, by message id
        self._replied, self._stopping = threading.Condition(), threading.Event()
        # Version 5, because before it a broker acknowledges even the messages that it refuses.
        self._client = client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        if config.encrypted:
            try:
                context = ssl.create_default_context(cafile=config.ca_file)
                if config.cert_file:
                    context.load_cert_chain(config.cert_file, config.key_file)
            except OSError as error:
                raise EdgeSdkError(f"mqtt.ca_file, cert_file or key_file cannot be used: {error}") from error
            client.tls_set_context(context)
        client.username_pw_set(config.username, config.password.get_secret_value() if config.password else None)
        client.reconnect_delay_set(1, _RETRY_SECONDS)
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._report(
            str(reason) if reason.is_failure else None
        )
        client.on_connect_fail = lambda *_: self._report("cannot reach the broker, or its certificate is not trusted")
        client.on_disconnect = lambda *_: self._report(self.fault or "the connection was lost")
        client.on_publish = self._on_publish
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)

    def __enter__(self) -> "Publisher":
        self._client.connect_async(
            self._config.host, self._config.port or (8883 if self._config.encrypted else 1883), 15
        )
        self._client.loop_start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """What cannot be delivered in a moment stays in the log for the next run."""
        with self._replied:
            self._replied.wait_for(lambda: self.fault or not self._events.undelivered, _FAREWELL_SECONDS)
            self._stopping.set()
            self._replied.notify_all()
        self._thread.join()
        self._client.disconnect()
        self._client.loop_stop()

    def _report(self, fault: str | None) -> None:
        if fault != self.fault and not self._stopping.is_set():
            log.log(logging.WARNING if fault else logging.INFO, "MQTT: %s", fault or "connected")
        self.fault = fault

    def _on_publish(self, _client: Client, _data: object, message: int, reason: Any, _more: object) -> None:
        with self._replied:
            self._replies[message] = reason
            self._replied.notify_all()

    def _run(self) -> None:
        while not self._stopping.is_set():
            waiting = self._client.is_connected() and self._events.undelivered
            if not (waiting and self._send_window()):
                self._stopping.wait(_RETRY_SECONDS if waiting else _IDLE_SECONDS)

    def _send_window(self) -> bool:
        """Whether there were events, and the broker took them all. The client itself resends after a reconnection."""
        try:
            pending, topic = self._events.pending(_WINDOW), self._config.topic
        except sqlite3.Error as error:
            self._report(f"the event log cannot be read: {error}")
            return False
        sent = [
            self._client.publish(f"{topic}/{event.camera or 'model'}", json.dumps(asdict(event)), qos=1).mid
            for _, event in pending
        ]
        with self._replied:
            self._replied.wait_for(lambda: self._stopping.is_set() or all(message in self._replies for message in sent))
            replies = [self._replies.pop(message, None) for message in sent]
            for (sequence, _), reply in zip(pending, replies, strict=True):
                if reply is None or reply.is_failure:
                    self._report(f"the broker refuses events: {reply}")
                    return False
                self._events.acknowledge(sequence)
            self._replied.notify_all()
        if self._client.is_connected():
            self._report(None)
        return bool(pending)
