"""The client of a Schema Registry.

Only a clear "no such schema" is the message's fault, and raises `Refused`. Any other failure raises
`Unavailable`, so that reading pauses and no message is lost.
"""

import base64
import re
import ssl
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen
from uuid import UUID

import msgspec

from prmonitor._config.events import Registry
from prmonitor._config.units import origin
from prmonitor._decode.messages import Refused, Unavailable
from prmonitor._errors import InputError

_TIMEOUT = 5  # seconds
_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema


class SchemaReference(msgspec.Struct, frozen=True):
    subject: str
    version: int
    name: str = ""  # as a Protobuf schema imports it


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # left out for Avro
    references: list[SchemaReference] | None = None
    subject: str | None = None
    serialized: str | None = None  # of Protobuf: its answer to `format=serialized`, if it had one


class _Failure(msgspec.Struct):
    error_code: int


class _Forbidden(Unavailable):
    pass


class RegistryClient:
    def __init__(self, settings: Registry) -> None:
        self._settings = settings
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise InputError(f"registry.ca_file {settings.ca_file}: {error.strerror}") from None

    def by_id(self, number: int, subject: str | None = None) -> Schema:
        """Asks with the subject first, since that selects the context in which the id is meant."""
        path, what = f"schemas/ids/{number}", f"schema {number}"
        if subject:
            with suppress(Refused, _Forbidden):  # the producer may name its subjects otherwise
                return self._get(f"{path}?subject={quote(subject, safe='')}", what)
        return self._get(path, what)

    def by_guid(self, guid: UUID) -> Schema:
        return self._get(f"schemas/guids/{guid}", f"schema {guid}")

    def by_reference(self, reference: SchemaReference) -> Schema:
        """Raises ValueError if there is none, which is the fault of the schema that names it."""
        subject, version = reference.subject, reference.version
        path = f"subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
        try:
            return self._get(path, f"version {version} of {subject}")
        except Refused as refusal:
            raise ValueError(refusal.detail) from None

    def _get(self, path: str, what: str) -> Schema:
        """Fetches a schema. Protobuf is fetched again, compiled.

        Some registries refuse that format for Avro, so it cannot be asked for at first.
        """
        schema = self._ask(path, what)
        if schema.schema_type == "PROTOBUF":
            with suppress(Refused, Unavailable):  # then the text will have to do
                compiled = self._ask(f"{path}{'&' if '?' in path else '?'}format=serialized", what)
                schema.serialized = compiled.schema
        return schema

    def _ask(self, path: str, what: str) -> Schema:
        url, username = self._settings.url.rstrip("/"), self._settings.username
        failure = Unavailable
        request = Request(f"{url}/{path}")
        if username:
            token = base64.b64encode(f"{username}:{self._settings.password}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        try:
            try:
                with urlopen(request, timeout=_TIMEOUT, context=self._tls) as response:
                    return _in_context(msgspec.json.decode(response.read(), type=Schema))
            except HTTPError as error:
                with error:
                    if error.code == 404 and _says_not_found(error.read()):
                        raise Refused("malformed", f"the registry has no {what}") from None
                problem = f"answered {error.code} for {what}"
                failure = _Forbidden if error.code == 403 else failure
        except (OSError, HTTPException) as error:
            problem = f"cannot be reached: {getattr(error, 'reason', error)}"
        except ValueError:
            problem = f"answered with something other than {what}"
        raise failure(f"the schema registry at {origin(url)} {problem}")


def _in_context(schema: Schema) -> Schema:
    """Puts each reference that names no context in the context of its schema."""
    if context := re.match(r":\.[^:]+:", schema.subject or ""):
        schema.references = [
            each
            if each.subject.startswith(":.")
            else SchemaReference(context[0] + each.subject, each.version, each.name)
            for each in schema.references or ()
        ]
    return schema


def _says_not_found(body: bytes) -> bool:
    """Tells the registry's own 404 from that of a proxy or a wrong URL."""
    try:
        return msgspec.json.decode(body, type=_Failure).error_code in _NOT_FOUND
    except ValueError:
        return False
