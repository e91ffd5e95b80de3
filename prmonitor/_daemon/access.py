"""Who may read, and who may write."""

import base64
import hmac
import ipaddress
import socket

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from prmonitor._config.schema import Http

_OPEN_TO_ALL = ("/-/healthy", "/-/ready")  # probes carry no credentials, and learn nothing


def guard(settings: Http, host: str) -> Middleware:
    protected = bool(settings.token or settings.basic_auth)
    writable = protected or settings.allow_unauthenticated_writes or _is_loopback(host)

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        offered = request.headers.get("Authorization", "")
        if protected and request.path not in _OPEN_TO_ALL and not _admits(settings, offered):
            challenge = {"WWW-Authenticate": 'Basic realm="prmonitor", charset="UTF-8"'}
            raise web.HTTPUnauthorized(text="wrong or missing credentials\n", headers=challenge)
        if request.method not in ("GET", "HEAD"):
            # Browsers name an origin on every POST, and our own page never posts. Comparing it
            # with Host instead would let in a page whose name was re-pointed at this address.
            if "Origin" in request.headers:
                raise web.HTTPForbidden(text="web pages may not post to prmonitor\n")
            if not writable:
                raise web.HTTPForbidden(
                    text="posting is closed on a non-loopback address; set http.token, "
                    "http.basic_auth or http.allow_unauthenticated_writes\n"
                )
        return await handler(request)

    return check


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
