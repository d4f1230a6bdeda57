"""Labels in any script: the fonts of this machine that have their letters."""

import contextlib
import functools
import zlib
from collections.abc import Iterable
from typing import NamedTuple


class Lettering(NamedTuple):
    paths: list[str]  # of fonts, the usual one first
    lacking: set[str]

    def shown(self, text: str, longest: int = 100) -> str:
        """On one line. A letter that no font has becomes its escape, so that labels stay apart."""
        text = " ".join(text.split()) or repr(text)
        if len(text) > longest:  # the mark tells apart labels that differ only in what is cut
            text = f"{text[: longest - 8]}... #{zlib.crc32(text.encode(errors='replace')) % 4096:03x}"
        return "".join(ascii(c)[1:-1] if c in self.lacking or not c.isprintable() else c for c in text)


@functools.cache
def _candidates() -> list[str]:
    from matplotlib import font_manager

    def plainest(path: str) -> tuple[bool, bool, str]:
        name = path.lower()
        return any(word in name for word in ("bold", "italic", "oblique", "light", "thin")), "serif" in name, name

    return [font_manager.findfont("DejaVu Sans"), *sorted(font_manager.findSystemFonts(), key=plainest)]


def lettering(texts: Iterable[str]) -> Lettering:
    from matplotlib import font_manager

    lacking, paths = {c for text in texts for c in text if not c.isascii()}, [str(font_manager.findfont("DejaVu Sans"))]
    for path in _candidates() if lacking else ():
        with contextlib.suppress(OSError, RuntimeError):  # fonts of coloured bitmaps do not load
            font = font_manager.get_font(path)
            if found := {c for c in lacking if font.scalable and font.get_char_index(ord(c))}:
                lacking, paths = lacking - found, paths + [path] * (path not in paths)
        if not lacking:
            break
    return Lettering(paths, lacking)
