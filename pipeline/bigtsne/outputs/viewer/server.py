"""The viewer's server: on loopback, behind a token, with a fixed list of addresses and no path to any file."""

import contextlib
import hmac
import importlib.util
import json
import secrets
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from bigtsne.errors import BigTSNEError, InputError, missing_extra
from bigtsne.outputs.raster import Window
from bigtsne.outputs.viewer.scene import Scene

MOST_PIXELS = 4096  # across a view
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; style-src 'self' 'unsafe-inline';"
    " frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
TYPES = {".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8"}
Reply = tuple[str, Iterable[bytes]]


def _files() -> dict[str, Path]:
    bokeh, here = importlib.util.find_spec("bokeh"), Path(__file__).parent
    if bokeh is None or bokeh.origin is None:
        raise missing_extra("the viewer", "view")
    scripts = Path(bokeh.origin).parent / "server/static/js"
    theirs = {name: scripts / name for name in ("bokeh.min.js", "bokeh-api.min.js")}
    return {"": here / "index.html", "app.js": here / "app.js", **theirs}


def _numbers(text: str) -> Any:
    numbers = np.array(text.split(","), float)
    if not (np.abs(numbers) < 1e30).all():
        raise ValueError("a number is out of range")
    return numbers


def _window(query: dict[str, str]) -> Window:
    left, right, bottom, top = _numbers(query["bounds"]).tolist()
    width, height = map(int, query["size"].split(","))
    if not (left < right and bottom < top and 0 < min(width, height) <= max(width, height) <= MOST_PIXELS):
        raise ValueError("the view is empty or too large")
    return Window(left, right, bottom, top, width, height)


def _answer(scene: Scene, name: str, query: dict[str, str]) -> Reply | None:
    across, up = map(int, query.get("axes", "0,1").split(","))
    pair, label = (across, up), int(query.get("label", -1))

    def selected() -> Any:
        return scene.select(pair, _numbers(query["corners"]).reshape(-1, 2))

    if name == "image":
        return "image/png", [scene.image(pair, label, _window(query))]
    if name == "ids.csv":
        return "text/csv; charset=utf-8", scene.as_csv(selected())
    answers = {
        "about": lambda: scene.about(pair),
        "legend": lambda: scene.legend(label),
        "nearest": lambda: scene.nearest(pair, _numbers(query["place"]).reshape(2), float(query["reach"])),
        "find": lambda: scene.find(pair, query["id"]),
        "count": lambda: len(selected()),
    }
    return ("application/json", [json.dumps(answers[name]()).encode()]) if name in answers else None


class _Handler(BaseHTTPRequestHandler):
    server: "Viewer"
    timeout = 60

    def log_message(self, *_: Any, **__: Any) -> None:
        """A log would hold the token."""

    def _reply(self) -> tuple[int, Reply]:
        address = urlsplit(self.path)
        token, slash, name = address.path[1:].partition("/")
        if not slash or not hmac.compare_digest(token.encode(), self.server.token.encode()):
            return 403, ("text/plain", [b"Open the whole address that bigtsne view printed."])
        if file := self.server.files.get(name):
            return 200, (TYPES[file.suffix], [file.read_bytes()])
        try:
            reply = _answer(self.server.scene, name, dict(parse_qsl(address.query, keep_blank_values=True)))
        except (LookupError, ValueError, BigTSNEError) as error:
            return 400, ("text/plain; charset=utf-8", [f"Cannot answer that: {error}".encode(errors="replace")])
        return (200, reply) if reply else (404, ("text/plain", [b"No such page."]))

    def do_GET(self) -> None:
        status, (kind, pieces) = self._reply()
        with contextlib.suppress(ConnectionError):  # the page has moved on
            self.send_response(status)
            for name, value in {**HEADERS, "Content-Type": kind}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.writelines(pieces)


class Viewer(ThreadingHTTPServer):
    """Call `serve_forever`, and open `address`."""

    def __init__(self, scene: Scene, port: int) -> None:
        self.scene, self.files, self.token = scene, _files(), secrets.token_urlsafe(24)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another --port") from None
        self.address = f"http://127.0.0.1:{self.server_port}/{self.token}/"
