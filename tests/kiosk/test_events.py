import csv
import io
import shutil
import sqlite3
import subprocess
import time
import tracemalloc
from contextlib import closing

import pytest
import trustme
from servers import free_port, until
from toolchain import STORED, disk_full_at

from edge_sdk import EdgeSdkError
from edge_sdk.kiosk import Event, EventLog
from edge_sdk.kiosk.app.config import MqttSection
from edge_sdk.kiosk.app.mqtt import Publisher
from edge_sdk.kiosk.event_store import visits_by_hour


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr("edge_sdk.kiosk.event_log._UPKEEP_SECONDS", 0.05)
    monkeypatch.setattr("edge_sdk.kiosk.app.mqtt._RETRY_SECONDS", 1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "입구 #1?.sqlite"


def visits(count, **fields):
    return [Event("door", "pass", f"visit{number}", score=0.9, **fields) for number in range(count)]


def stored(path):
    with closing(sqlite3.connect(path)) as database:
        return [row[0] for row in database.execute("SELECT id FROM events ORDER BY sequence")]


def test_events_and_their_delivery_outlast_a_restart(path):
    events = visits(5)
    with EventLog(path) as log:
        log.append(events)
        log.acknowledge(2)
        with pytest.raises(EdgeSdkError, match="another kiosk"):
            EventLog(path)
    with EventLog(path) as log:
        assert [event for _, event in log.pending(10)] == events[2:]


def test_retention_spares_what_is_undelivered_until_the_cap(path):
    old, new = visits(30, time=time.time() - 3 * 86400), visits(100)
    with EventLog(path, max_events=110, max_days=2, delivering=True) as log:
        log.append(old)
        log.acknowledge(10)
        until(lambda: len(stored(path)) == 20)
        log.append(new)
        until(lambda: log.lost == 10)
        assert (stored(path), log.undelivered) == ([event.id for event in old[20:] + new], 110)


def test_csv_keeps_text_as_text(path, run):
    with EventLog(path) as log:
        log.append(
            [Event("입구", "=cmd()", "v", time=0), Event("door", state="offline", detail='-1, "a"\nb'), *visits(2500)]
        )
        rows = list(csv.DictReader(io.StringIO(run("events", path).stdout_bytes.decode())))
    assert (rows[0]["camera"], rows[0]["verdict"], rows[0]["time"]) == (
        "입구",
        "'=cmd()",
        "1970-01-01T00:00:00.000+00:00",
    )
    assert (rows[1]["detail"], len(rows)) == ('\'-1, "a"\nb', 2502)


def test_a_visit_counts_once_with_its_last_verdict(path):
    with EventLog(path) as log:
        log.append(
            [
                *visits(3, time=7300),
                Event("door", "no_mask", "visit0", 1, time=7301),
                Event("door", state="offline", time=7302),
            ]
        )
        assert visits_by_hour(path, 7200) == [(7200, "no_mask", 1), (7200, "pass", 2)]


def test_a_file_that_is_not_a_log_is_refused_and_left_alone(tmp_path, run):
    (tmp_path / "text").write_text("not a database, " * 20)
    with closing(sqlite3.connect(tmp_path / "other")) as database:
        database.execute("CREATE TABLE theirs (x)")
    for name in ("text", "other"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(EdgeSdkError, match=name):
            EventLog(tmp_path / name)
        run("events", tmp_path / name, status=1)
        assert (tmp_path / name).read_bytes() == before


def test_100_000_visits_with_the_broker_down_level_off(path):
    with (
        EventLog(path, max_events=5000, delivering=True) as log,
        Publisher(log, MqttSection(host="127.0.0.1", port=free_port())),
    ):
        tracemalloc.start()
        marks = []
        for _ in range(2):
            for _ in range(2500):
                log.append(visits(20))
            until(lambda: log.undelivered == 5000)
            marks.append((tracemalloc.get_traced_memory()[0], len(stored(path))))
        tracemalloc.stop()
    assert marks[1][0] - marks[0][0] < 200_000
    assert (marks[0][1], marks[1][1], log.lost) == (5000, 5000, 95_000)


def test_delivery_through_an_outage_and_a_full_disk(path, broker):
    mqtt, events = broker(), visits(150)
    with (
        EventLog(path, delivering=True) as log,
        Publisher(log, MqttSection(host="127.0.0.1", port=mqtt.port)) as publisher,
    ):
        log.append(events[:50])
        until(lambda: not log.undelivered)
        mqtt.stop()
        until(lambda: publisher.fault)
        log.append(events[50:100])
        mqtt.start()
        with disk_full_at(0):
            log.append(events[100:])
            until(lambda: len(mqtt.ids) == 150)
            fault = log.fault
        until(lambda: not log.fault)
    assert fault
    assert list(dict.fromkeys(event["id"] for event in mqtt.received)) == stored(path) == [event.id for event in events]
    assert mqtt.received[0]["topic"] == "edge-sdk/door"


def test_tls_passwords_and_a_broker_that_refuses(path, broker, tmp_path):
    authority, stranger = trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    stranger.cert_pem.write_to_path(tmp_path / "stranger.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    subprocess.run(
        [
            shutil.which("mosquitto_passwd") or pytest.skip("needs mosquitto"),
            "-c",
            "-b",
            tmp_path / "users",
            "kiosk",
            "p%21x@y",
        ],
        check=True,
    )
    (tmp_path / "acl").write_text("user kiosk\ntopic write edge-sdk/#\n")
    files = {"certfile": "server.pem", "keyfile": "server.pem", "password_file": "users", "acl_file": "acl"}
    mqtt = broker("\n".join(f"{key} {tmp_path / name}" for key, name in files.items()))
    right = {
        "host": "127.0.0.1",
        "port": mqtt.port,
        "ca_file": tmp_path / "ca.pem",
        "username": "kiosk",
        "password": "p%21x@y",
    }
    with EventLog(path, delivering=True) as log:
        log.append(visits(3))
        for change, cause in (
            ({"ca_file": tmp_path / "stranger.pem"}, "not trusted"),
            ({"password": "no"}, "Not authorized"),
            ({"topic": "other"}, "refuses events"),
        ):
            with Publisher(log, MqttSection(**right | change)) as publisher:
                until(lambda: cause in (publisher.fault or ""))  # noqa: B023
            assert log.undelivered == 3
        with Publisher(log, MqttSection(**right)):
            assert until(lambda: len(mqtt.ids) == 3)


def test_tls_is_the_default_for_any_other_machine():
    assert [MqttSection(host=host).encrypted for host in ("localhost", "::1", "broker.example")] == [False, False, True]


def test_a_log_of_format_1_opens_whole(tmp_path):
    shutil.copy(STORED / "events-1.sqlite", tmp_path / "log")
    with EventLog(tmp_path / "log", delivering=True) as log:
        assert log.pending(9) == [(2, Event("door", "no_mask", "v", 1, 0.8, time=2.0, id="b"))]
