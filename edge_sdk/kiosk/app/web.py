"""The door display, the operator's view, /healthz and /metrics."""

import hashlib
import hmac
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode, urlsplit

from cheroot import wsgi
from flask import Flask, Response, abort, redirect, request
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest

from edge_sdk.errors import EdgeSdkError
from edge_sdk.kiosk.app.config import WebSection, is_loopback
from edge_sdk.kiosk.app.health import Health
from edge_sdk.kiosk.app.pictures import door_picture, operator_picture
from edge_sdk.kiosk.event_store import csv_chunks, visits_by_hour
from edge_sdk.kiosk.gate import Rules

_COOKIE, _COOKIE_SECONDS = "edge_sdk", 400 * 86400
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def make_app(health: Health, config: WebSection, wording: Mapping[str, str], rules: Mapping[str, Rules]) -> Flask:
    app, registry = Flask(__name__), CollectorRegistry()
    app.json.sort_keys = False  # type: ignore[attr-defined]
    registry.register(health)
    ProcessCollector(registry=registry)
    token = config.token.get_secret_value() if config.token else None
    app.before_request(lambda: _guard(token))

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.get("/", defaults={"page": "door"})
    @app.get("/operator", defaults={"page": "operator"})
    def show(page: str) -> Response:
        return app.send_static_file(f"{page}.html")

    @app.get("/api/state")
    def state() -> dict[str, Any]:
        return {**health.report(), "wording": wording}

    @app.get("/api/compliance")
    def compliance() -> dict[str, Any]:
        first = (int(time.time()) // 3600 - 23) * 3600
        return {"first_hour": first, "visits": visits_by_hour(health.events.path, first)}

    @app.get("/cameras/<name>/<any(live, blurred):kind>.jpg")
    def picture(name: str, kind: str) -> Response:
        if name not in rules:
            abort(404)
        if (view := health.kiosk.view(name)) is None:
            return Response(status=204)
        return Response(
            door_picture(view) if kind == "live" else operator_picture(view, rules[name]), mimetype="image/jpeg"
        )

    @app.get("/events.csv")
    def events() -> Response:
        return Response(
            csv_chunks(health.events.path), mimetype="text/csv", headers={"Content-Disposition": "attachment"}
        )

    @app.get("/healthz")
    def healthz() -> tuple[dict[str, Any], int]:
        report = health.report()
        return report, 200 if report["ok"] else 503

    @app.get("/metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    return app


def _guard(token: str | None) -> Any:
    """Refuses other sites' requests, and anyone without the token."""
    opening_a_page = request.endpoint == "show" and request.headers.get("Sec-Fetch-Dest") == "document"
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin") and not opening_a_page:
        abort(403)
    if token is None:
        # A site whose name has been pointed at this machine is "same-origin", but still sends its own name.
        return None if is_loopback(urlsplit(request.host_url).hostname or "") else abort(403)

    def is_right(given: str, wanted: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), wanted.encode())

    ticket = hashlib.sha256(token.encode()).hexdigest()
    if request.endpoint == "show" and is_right(request.args.get("token", ""), token):
        response = redirect(
            f"{request.path}?{urlencode({key: value for key, value in request.args.items() if key != 'token'})}"
        )
        response.set_cookie(_COOKIE, ticket, _COOKIE_SECONDS, httponly=True, samesite="Lax")
        return response
    if is_right(request.headers.get("Authorization", ""), f"Bearer {token}") or is_right(
        request.cookies.get(_COOKIE, ""), ticket
    ):
        return None
    return Response("Open the page with ?token=..., or send the token as a Bearer.\n", 401, mimetype="text/plain")


@contextmanager
def serving(app: Flask, config: WebSection) -> Iterator[int]:
    """Gives the port."""
    server = wsgi.Server((config.host, config.port), app, numthreads=4, server_name="edge-sdk", shutdown_timeout=1)
    server.max_request_header_size = server.max_request_body_size = 64 << 10
    try:
        server.prepare()
    except OSError as error:
        raise EdgeSdkError(f"cannot serve on {config.host} port {config.port}: {error}") from error
    threading.Thread(target=server.serve, name="web", daemon=True).start()
    try:
        yield server.bind_addr[1]
    finally:
        server.stop()
