"""How a command asks a running daemon."""

import asyncio
import os
import ssl
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from prmonitor._config.schema import Http
from prmonitor._config.units import check_url
from prmonitor._errors import InputError
from prmonitor._views.terminal import plain

_TOKEN = "$PRMONITOR_TOKEN is its http.token"


def add_arguments(parser: ArgumentParser, *, replicas: bool = False) -> None:
    """A command that changes state is sent to all `replicas`."""
    if replicas:
        about = f"each replica (default: http://{Http().listen}); {_TOKEN}"
        parser.add_argument("--url", action="extend", nargs="+", help=about)
    else:
        parser.add_argument("--url", help=f"a daemon to ask in place of files; {_TOKEN}")
    parser.add_argument("--ca-file", help="the certificates to trust, for http.tls")


def ask(
    arguments: Namespace,
    method: str,
    path: str,
    query: Mapping[str, str] | None = None,
    body: bytes | None = None,
) -> bytes:
    """The answer of the daemon at --url. The path must be percent-encoded."""
    return _ask(arguments.url, _tls(arguments), method, path, query, body)


def tell_replicas(
    arguments: Namespace,
    method: str,
    path: str,
    words: Callable[[Any], str],
    body: bytes | None = None,
) -> int:
    """Prints each one's answer in those words, and gives the status 1 if any failed."""
    urls, tls, status = arguments.url or [f"http://{Http().listen}"], _tls(arguments), 0
    for url, name in [(url, _name(url)) for url in urls]:
        try:
            answer = msgspec.json.decode(_ask(url, tls, method, path, None, body))
        except InputError as error:
            print(error, file=sys.stderr)
            status = 1
        else:
            print(plain(f"{name}: {words(answer)}"))
    return status


def _tls(arguments: Namespace) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=arguments.ca_file)
    except OSError as error:
        raise InputError(f"--ca-file: {error.strerror}") from None


def _name(url: str) -> str:
    try:
        return check_url(url).netloc.rpartition("@")[2]
    except ValueError as error:
        raise InputError(f"--url: {error}") from None


def _ask(
    url: str,
    tls: ssl.SSLContext,
    method: str,
    path: str,
    query: Mapping[str, str] | None,
    body: bytes | None,
) -> bytes:
    import aiohttp  # slow to import, and `report` seldom needs it

    name, whole = _name(url), url.rstrip("/") + path
    token = None if check_url(url).username else os.environ.get("PRMONITOR_TOKEN", "").strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}

    async def answer() -> bytes:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(300)) as session,
            session.request(
                method, whole, params=query, data=body, ssl=tls, allow_redirects=False
            ) as response,
        ):
            if response.status != 200:
                raise InputError(f"status {response.status}: {(await response.text())[:200]}")
            if response.content_type == "text/html":
                raise InputError("the answer is a web page, and not prmonitor's")
            return await response.read()

    try:
        return asyncio.run(answer())
    except InputError as error:
        why = str(error).strip()
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        why = getattr(error, "strerror", None) or type(error).__name__  # never the URL
    raise InputError(plain(f"{name}: {why}"))
