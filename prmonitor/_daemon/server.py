"""The HTTP server: where it listens, and who may read and write."""

import base64
import hmac
import ipaddress
import logging
import socket
import ssl
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from prmonitor._config.schema import Http, ServerTls
from prmonitor._config.units import Address
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.ingest import Ingest
from prmonitor._daemon.labelling import labelling_routes
from prmonitor._daemon.routes import ACCEPT, COMPARE, MAY_ACCEPT, TRUSTED, Routes
from prmonitor._errors import InputError

log = logging.getLogger(__name__)

_OPEN_TO_ALL = ("/-/healthy", "/-/ready")  # probes carry no credentials, and learn nothing


async def serve(
    daemon: Daemon, address: Address, *companions: Callable[[str], Coroutine[Any, Any, None]]
) -> None:
    """Runs the daemon until it stops. Each companion runs beside it, and is given its URL."""
    settings = daemon.config.http
    tls = _tls_context(settings.tls) if settings.tls else None
    try:
        app = web.Application(middlewares=[guard(settings, address.host)])
        app.add_routes([*Routes(daemon).table(), web.post("/api/v1/events", Ingest(daemon).post)])
        app.add_routes(labelling_routes(daemon))
        runner = web.AppRunner(
            app,
            logger=daemon.refusals.server_log(),
            access_log=None,
            shutdown_timeout=2,
            keepalive_timeout=120,
            read_bufsize=2**16,
        )
        await runner.setup()
        await web.TCPSite(runner, address.host, address.port, ssl_context=tls, backlog=1024).start()
    except OSError as error:
        raise InputError(f"cannot listen on {address}: {error.strerror}") from None
    scheme, port = "https" if tls else "http", runner.addresses[0][1]
    url = f"{scheme}://{Address(address.host, port)}"
    log.info("listening on %s", url)
    host = socket.gethostname() if address.host in ("0.0.0.0", "::") else address.host
    link = (settings.external_url or f"{scheme}://{Address(host, port)}").rstrip("/")
    await daemon.run(link, runner.cleanup, *(companion(url) for companion in companions))


def _tls_context(settings: ServerTls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        why = f"cannot load the certificate and key: {error.strerror}"
        raise InputError(f"http.tls: {why}") from None
    return context


def guard(settings: Http, host: str) -> Middleware:
    """Refuses a request, or notes in it whether its sender may see single events."""
    protected, local = bool(settings.token or settings.basic_auth), _is_loopback(host)
    writable = protected or local or settings.allow_unauthenticated_writes
    names = {host, "localhost", urlsplit(settings.external_url or "").hostname, *settings.hosts}
    known = {name.lower().removesuffix(".") for name in names if name}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A web page can point its own name at loopback, but its requests then carry that name.
        own_name = _is_own_name(request.headers.get("Host", "localhost"), known, local=local)
        if local and not own_name:
            raise web.HTTPForbidden(text="that Host is not a loopback name; add it to http.hosts\n")
        offered = request.headers.get("Authorization", "")
        if protected and request.path not in _OPEN_TO_ALL and not _admits(settings, offered):
            challenge = {"WWW-Authenticate": 'Basic realm="prmonitor", charset="UTF-8"'}
            raise web.HTTPUnauthorized(text="wrong or missing credentials\n", headers=challenge)
        # Credentials are kept by name, so a page under a borrowed name has none.
        request[MAY_ACCEPT] = protected or (writable and own_name)
        if request.method not in ("GET", "HEAD") and request.path != COMPARE:
            # Browsers name an origin on every POST, and our own page only ever accepts.
            route = request.match_info.route.resource
            accepting = route and route.canonical == ACCEPT and request[MAY_ACCEPT]
            if "Origin" in request.headers and not (
                accepting and _is_same_origin(request, settings)
            ):
                raise web.HTTPForbidden(
                    text="web pages may not post to prmonitor; only its own may accept an "
                    "incident, and behind a proxy that needs http.external_url\n"
                )
            if not writable:
                raise web.HTTPForbidden(
                    text="posting is closed on a non-loopback address; set http.token, "
                    "http.basic_auth or http.allow_unauthenticated_writes\n"
                )
        request[TRUSTED] = protected or local
        return await handler(request)

    return check


def _is_same_origin(request: web.Request, settings: Http) -> bool:
    """Browsers say so themselves, but only over HTTPS or loopback."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    external = urlsplit(settings.external_url or "")
    own = f"{request.scheme}://{request.host}", f"{external.scheme}://{external.netloc}"
    return request.headers["Origin"].lower() in (origin.lower() for origin in own)


def _is_own_name(header: str, known: set[str], *, local: bool) -> bool:
    """An address, unlike a name, cannot be pointed at us by someone else."""
    try:
        name = (urlsplit(f"//{header}").hostname or "").removesuffix(".")
        if name in known or name.endswith(".localhost"):
            return True
        return ipaddress.ip_address(name).is_loopback or not local
    except ValueError:
        return False


def _admits(settings: Http, header: str) -> bool:
    """A browser can give the token as the password, under any user name."""
    scheme, _, value = header.partition(" ")
    user, secret = None, value.strip().encode(errors="surrogateescape")
    if scheme.lower() == "basic":
        try:
            user, _, secret = base64.b64decode(secret).partition(b":")
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    if settings.token and hmac.compare_digest(secret, settings.token.encode()):
        return True
    basic = settings.basic_auth
    if basic is None or user is None:
        return False
    return hmac.compare_digest(user + b":" + secret, f"{basic.username}:{basic.password}".encode())


def _is_loopback(host: str) -> bool:
    addresses = socket.getaddrinfo(host, None)
    return all(ipaddress.ip_address(address[4][0]).is_loopback for address in addresses)
