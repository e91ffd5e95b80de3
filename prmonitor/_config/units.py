"""What sections are made of: texts, URLs, durations, instants, windows and addresses."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar
from urllib.parse import SplitResult, urlsplit

import msgspec

from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND, epoch_ms

Positive = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Text = Annotated[str, msgspec.Meta(min_length=1)]


class Section(msgspec.Struct, frozen=True):
    """A mapping in the config. A ValueError from `__post_init__` is shown with its path."""

    short: ClassVar[str] = ""  # the key that a single value stands for, as in `floor: 0.7`
    implied: ClassVar[dict[str, object]] = {}  # defaults that are laid over `events` like any value

    def check(self, config: Any) -> None:
        """Raises ValueError if it does not fit the rest of the config."""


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


def origin(url: str) -> str:
    """All of a URL that may be shown, since a path can be a secret too."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"


_UNITS = {"ms": 1, "s": SECOND, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_PART = r"([0-9]{1,12}(?:\.[0-9]{1,12})?) ?(ms|[smhdw])"


class Duration(int):
    """Milliseconds."""

    @classmethod
    def parse(cls, text: str) -> "Duration":
        if not re.fullmatch(f"(?:{_PART} ?)+", text):
            raise ValueError(f"{text!r} is not a duration such as 30s, 5m, 1h or 7d")
        span = round(sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text)))
        if span > 3650 * DAY:
            raise ValueError(f"{text!r} is longer than ten years")
        return cls(span)

    def __str__(self) -> str:
        unit = next(unit for unit in ("d", "h", "m", "s", "ms") if self % _UNITS[unit] == 0)
        return f"{self // _UNITS[unit]}{unit}"


class Instant(int):
    """Epoch milliseconds."""

    @classmethod
    def parse(cls, text: str) -> "Instant":
        try:
            moment = datetime.fromisoformat(text.removesuffix(" UTC"))  # as sentences give it
        except ValueError:
            raise ValueError(f"{text!r} is not a time such as 2026-01-05T09:00:00Z") from None
        return cls(epoch_ms(moment if moment.tzinfo else moment.replace(tzinfo=UTC)))


class WindowSpec:
    """A window's name, as the user spelled it, and its length in milliseconds or events."""

    def __init__(self, text: str, *, for_wait: bool = False) -> None:
        self.for_wait = for_wait  # whether it is there only because of `join.wait`
        events = re.fullmatch(r"([0-9][0-9_,]{0,14}) ?events?", text)
        self.name = text
        self.by_events = bool(events)
        self.length = int(re.sub("[_,]", "", events[1]) if events else Duration.parse(text))
        if self.length < (1 if events else SECOND):
            raise ValueError(f"a window must hold at least 1s or 1 event, not {text!r}")

    @property
    def key(self) -> str:
        """The same for all spellings of one window."""
        return f"{self.length}{'events' if self.by_events else 'ms'}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, WindowSpec) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"\[?([^\[\]\s]*)\]?:([0-9]{1,5})", text)
        if not match or int(match[2]) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:10867")
        return cls(match[1] or "0.0.0.0", int(match[2]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
