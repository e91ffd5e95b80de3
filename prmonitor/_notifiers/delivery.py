"""Hands a message to Apprise. Nothing that leaves this module holds any part of a URL."""

import logging
import re
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from prmonitor._errors import InputError

if TYPE_CHECKING:
    from apprise import NotifyBase

_ANSWER_WITHIN = 30  # seconds; to give up sooner on a slow receiver would send it a message twice
_KEY_PARAMETERS = ("dedup", "entity_id", "alias")  # by which on-call services know an alert
_CANNOT_RESOLVE = ("spike", "xmatters")  # on-call services that page for every message
# What starts a mention, a tag, a link or emphasis in some chat. `snake_case` starts nothing.
_MARKUP = re.compile(r"[<>@*`~|\\]|\](?=\()|(?<![^\W_])_|_(?![^\W_])")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_TO_FULL_WIDTH = ord("＠") - ord("@")
_LONGEST_TITLE = 100


class Message(NamedTuple):
    title: str
    lines: list[str]
    link: str = ""
    kind: Literal["info", "success", "warning", "failure"] = "info"
    key: str = ""  # at an on-call service, "success" resolves the page that has this key


class Service:
    """One URL. `pages` says whether it is an on-call service, whose pages can be resolved."""

    def __init__(self, url: str, place: str) -> None:
        """`place` says where the URL was given."""
        for library in "apprise", "urllib3":  # their lines quote URLs
            logging.getLogger(library).propagate = False
            logging.getLogger(library).addHandler(logging.NullHandler())
        if not (plugin := _plugin(url) or _plugin(_webhook(url))):
            raise InputError(
                f"{place}: Apprise cannot use this URL. Give a webhook's https:// address, or a "
                "complete Apprise URL, such as pagerduty://KEY@TOKEN"
            )
        self._plugin, self._paged = plugin, dict[str, "NotifyBase"]()
        self.name = "Webhook" if plugin.service_name == "JSON" else str(plugin.service_name)
        takes: dict[str, Any] = plugin.template_args
        self._key_parameter = next((name for name in _KEY_PARAMETERS if name in takes), None)
        self.pages = bool(self._key_parameter) and "map" in takes.get("action", {}).get(
            "values", ()
        )
        self.hears_ends = plugin.secure_protocol not in _CANNOT_RESOLVE

    def send(self, message: Message) -> str | None:
        """Blocks, and returns why it failed, or None."""
        from apprise import Apprise

        plugin = self._keyed(message.key) if self.pages else self._plugin
        title = _cut(_as_text(message.title), _LONGEST_TITLE)
        # Where Markdown is the only format, Apprise would escape the link along with the text.
        markdown = plugin.resolve_format("text") == "markdown"
        link, gap = message.link, "\n\n" if markdown else "\n"
        if markdown and link:
            link = f"[Open prmonitor]({link})"
        room = plugin.body_maxlen - len(title) - len(link) - 20  # for what Apprise puts between
        text = _cut(gap.join(map(_as_text, message.lines)), room)
        with Apprise(plugin).notify(
            f"{text}{gap}{link}".strip(), title, message.kind, "markdown" if markdown else "text"
        ) as result:
            if not result:
                return _reason(" ".join(entry.message for entry in result.logs()))
        if message.kind == "success":
            self._paged.pop(message.key, None)
        return None

    def _keyed(self, key: str) -> "NotifyBase":
        """It is kept while its page is open, since some plugins remember the service's own id."""
        if key not in self._paged:
            whole = self._plugin.url()  # type: ignore[no-untyped-call]
            url = f"{whole}&action=map&{self._key_parameter}=prmonitor-{key}"
            self._paged[key] = _plugin(url) or self._plugin
        return self._paged[key]


def _plugin(url: str | dict[str, object]) -> "NotifyBase | None":
    from apprise import Apprise, AppriseAsset  # slow to import, and every command loads this module

    ours = AppriseAsset(
        app_id="prmonitor",
        app_desc="prmonitor",
        image_url_mask="",
        # With either of these on, it sends from threads of its own, which hold up the exit.
        async_mode=False,
        service_timeout=0,
    )
    try:
        plugin = Apprise.instantiate(url, ours)
    except Exception:  # its text may quote the URL
        return None
    if plugin:
        plugin.socket_read_timeout = max(plugin.socket_read_timeout, _ANSWER_WITHIN)
    return plugin


def _webhook(url: str) -> dict[str, object]:
    """Apprise's JSON plugin, for an http(s) URL that belongs to no service it knows."""
    try:
        parts = urlsplit(url)
        port, host = parts.port, parts.hostname
    except ValueError:
        return {}
    if parts.scheme not in ("http", "https") or not host or re.search(r"\s", url):
        return {}
    return {
        "schema": "jsons" if parts.scheme == "https" else "json",
        "host": f"[{host}]" if ":" in host else host,
        "port": port,
        "user": parts.username,
        "password": parts.password,
        "fullpath": f"{parts.path}?{parts.query}" if parts.query else parts.path,
        "redirect": False,  # which would turn the POST into a GET, and seem to succeed
    }


def _as_text(text: str) -> str:
    """Chats share no way to escape, so signs become their full-width forms, which mean nothing."""
    text = _MARKUP.sub(lambda sign: chr(ord(sign[0]) + _TO_FULL_WIDTH), text)
    return _CONTROLS.sub(lambda sign: ascii(sign[0])[1:-1], text)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: max(length - 1, 0)] + "…"


def _reason(logged: str) -> str:
    if status := re.search(r"error=(\d{3})\b", logged):
        return f"status {status[1]}"
    return "the connection failed" if "connection" in logged.lower() else "it was not accepted"
