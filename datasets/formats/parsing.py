"""JSON, XML and plain text, with a ValueError that a user can act on when they are malformed."""

import io
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse
from pydantic_core import from_json

from insulab.datasets import limits

TOO_DEEP = f"nested deeper than {limits.NESTING} levels, as no label file is. Replace it."


def parse_json(content: bytes) -> Any:
    text = content.decode("utf-8-sig")
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion" in str(error):
            raise ValueError(TOO_DEEP) from None
        raise ValueError(f"not valid JSON ({error}). Export it again.") from None


def parse_xml(content: bytes) -> Element:
    depth = 0
    try:
        for event, element in iterparse(io.BytesIO(content), ("start", "end")):
            depth += 1 if event == "start" else -1
            if depth > limits.NESTING:
                raise ValueError(TOO_DEEP)
            root: Element = element  # the root ends last
    except DefusedXmlException:
        raise ValueError("XML entities are not expanded. Write their text in place.") from None
    except ValueError as error:
        if "multi-byte" in str(error):  # expat's words for GBK, Big5 and Shift JIS
            raise ValueError("not UTF-8 text. Save it as UTF-8.") from None
        raise
    except (ParseError, LookupError) as error:
        raise ValueError(f"not valid XML ({error}). Export it again.") from None
    return root


def split_lines(content: bytes) -> Iterator[tuple[str, str]]:
    """The lines that hold something, each after the words that name it in a message."""
    text = content.decode("utf-8-sig")
    if "\0" in text:
        raise ValueError("not UTF-8 text. Save it as UTF-8.")
    for number, line in enumerate(text.splitlines(), start=1):
        if line.strip():
            yield f"line {number}", line.strip()
