"""What the label readers share: numbers, XML with its line numbers, and faults that name their place."""

import csv
import math
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from edge_sdk.errors import MALFORMED, EdgeSdkError


@contextmanager
def collecting(faults: list[str], place: object) -> Iterator[None]:
    """Turns what malformed content raises into a fault, and goes on after the block."""
    try:
        yield
    except EdgeSdkError as error:  # it names its own place
        faults.append(str(error))
    except KeyError as error:
        faults.append(f"{place}: missing key or unknown id {error}")
    except (*MALFORMED, csv.Error, expat.ExpatError) as error:
        faults.append(f"{place}: {error}")


def number(text: str | float, what: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise ValueError(f"{what} is {str(text).strip()!r}, not a number")


def stated_size(width: str | None, height: str | None) -> tuple[float, float] | None:
    """None where a tool left it out, or wrote 0."""
    with suppress(*MALFORMED):
        size = number(width or 0, "width"), number(height or 0, "height")
        return size if all(size) else None
    return None


def parse_xml(content: bytes) -> tuple[Element, dict[Element, int]]:
    """The root, and the line on which each element starts. No other file is ever read for it."""
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}
    text = content.lstrip()
    skipped = content.count(b"\n", 0, len(content) - len(text))

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = parser.CurrentLineNumber + skipped

    parser.StartElementHandler, parser.EndElementHandler, parser.CharacterDataHandler = start, builder.end, builder.data
    parser.Parse(text, True)
    return builder.close(), lines


def folded_name(name: str) -> str:
    """A file's name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def path_parts(text: str) -> tuple[str, ...]:
    """Of a path that was written on any system."""
    return tuple(part for part in text.strip().replace("\\", "/").split("/") if part not in ("", ".", ".."))
