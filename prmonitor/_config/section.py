"""What all parts of the config have in common."""

import re
from typing import Annotated
from urllib.parse import SplitResult, urlsplit

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Text = Annotated[str, msgspec.Meta(min_length=1)]


class Section(msgspec.Struct, frozen=True):
    """A mapping in the config. A ValueError from `__post_init__` is shown with its path."""


def check_url(text: str) -> SplitResult:
    """Neither the URL nor the parser's complaint is quoted: either may hold a password."""
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in url.path or not re.fullmatch(r"(?:(?![?#])[!-~])+", text):
        raise ValueError("a URL must look like http://HOST:PORT, with other signs percent-encoded")
    return url
