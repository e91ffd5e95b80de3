"""`prmonitor accept`: makes an incident's levels the new normal."""

import asyncio
import os
import ssl
import sys
from argparse import ArgumentParser, Namespace
from urllib.parse import quote

import aiohttp

from prmonitor._config.units import check_url
from prmonitor._errors import InputError
from prmonitor._views.terminal import count, plain


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("incident", metavar="INCIDENT", help="its id")
    parser.add_argument(
        "--url",
        action="extend",
        nargs="+",
        help="each replica (default: http://127.0.0.1:10867); $PRMONITOR_TOKEN is its http.token",
    )
    parser.add_argument("--ca-file", help="the certificates to trust, for http.tls")


def run(arguments: Namespace) -> int:
    try:
        tls = ssl.create_default_context(cafile=arguments.ca_file)
        urls = [check_url(url) for url in arguments.url or ["http://127.0.0.1:10867"]]
    except OSError as error:
        raise InputError(f"--ca-file: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"--url: {error}") from None
    path, status = f"/api/v1/incidents/{quote(arguments.incident, safe='')}/accept", 0
    for url in urls:
        token = None if url.username else os.environ.get("PRMONITOR_TOKEN", "").strip()
        done, words = asyncio.run(_ask(url.geturl().rstrip("/") + path, token, tls))
        name = url.netloc.rpartition("@")[2]
        print(plain(f"{name}: {words}"), file=sys.stdout if done else sys.stderr)
        status |= not done
    return status


async def _ask(url: str, token: str | None, tls: ssl.SSLContext) -> tuple[bool, str]:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    try:
        async with (
            aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(60)) as session,
            session.post(url, ssl=tls, allow_redirects=False) as response,
        ):
            if response.status != 200:
                return False, f"status {response.status}: {(await response.text()).strip()[:200]}"
            answer = await response.json()
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return False, getattr(error, "strerror", None) or type(error).__name__  # never the URL
    words = f"accepted {count(answer['accepted'], 'alert')}"
    if rules := sorted({alert["rule"] for alert in answer["firing"]}):
        words += f"; {len(answer['firing'])} of {' and '.join(rules)} can end only by the config"
    return True, words
