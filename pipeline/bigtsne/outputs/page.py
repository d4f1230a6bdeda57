"""The report's page: one file, with no script and no link. Everything that enters it as text is escaped here."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from typing import Any

from PIL import Image

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2330; max-width: 1180px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; overflow-wrap: anywhere } h2 { font-size: 1.2em; margin-top: 2em; border-bottom: 1px solid #ddd }
img { max-width: 100% } figure { margin: 0 } figcaption, .note { color: #5a6372; font-size: .9em }
.row { display: flex; flex-wrap: wrap; gap: 1.5em; align-items: start } .row > * { flex: 1 1 26em; min-width: 0 }
table { border-collapse: collapse; margin: 1em 0 } td, th { padding: .2em 1.2em .2em 0; text-align: left }
td { border-top: 1px solid #eee; overflow-wrap: anywhere } li { margin: .4em 0 }
pre { background: #f3f5f8; padding: 1em; white-space: pre-wrap; overflow-wrap: anywhere }
"""
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
MOST_IMAGE_BYTES = 1_200_000


class Markup(str):
    """Text that is HTML already."""


def tag(name: str, /, *children: Any, **attributes: str) -> Markup:
    opening = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    inner = "".join(child if isinstance(child, Markup) else html.escape(str(child)) for child in children)
    return Markup(f"<{name}{opening}>" + ("" if name in ("img", "meta") else f"{inner}</{name}>\n"))


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Markup:
    lines = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", cell) for cell in header)), *lines)


def picture(figure: Any, caption: str) -> Markup:
    """A speckled map would make a PNG of megabytes; then it is a JPEG."""
    figure.canvas.draw()
    image, buffer, kind = (
        Image.frombytes("RGBA", figure.canvas.get_width_height(), bytes(figure.canvas.buffer_rgba())),
        io.BytesIO(),
        "png",
    )
    (image := image.convert("RGB")).save(buffer, kind, compress_level=3)
    if buffer.tell() > MOST_IMAGE_BYTES:
        image.save(buffer := io.BytesIO(), kind := "jpeg", quality=88, subsampling=0)
    source = f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return tag("figure", tag("img", src=source, alt=caption), tag("figcaption", caption))


def page(title: str, *body: Markup) -> str:
    policy = tag("meta", content=POLICY, **{"http-equiv": "Content-Security-Policy"})
    scale = tag("meta", name="viewport", content="width=device-width")
    head = tag("head", tag("meta", charset="utf-8"), policy, scale, tag("title", title), tag("style", Markup(STYLE)))
    return "<!doctype html>\n" + tag("html", head, tag("body", tag("h1", title), *body), lang="en")
