"""A Schema Registry's two GET routes, on loopback."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro


def framed(number, value, schema=None, named=None):
    """As Avro if there is a schema, else as JSON."""
    body = io.BytesIO()
    if schema is None:
        body.write(json.dumps(value).encode())
    else:
        fastavro.schemaless_writer(body, fastavro.parse_schema(schema, named), value)
    return b"\0" + number.to_bytes(4) + body.getvalue()


class FakeRegistry:
    def __init__(self, tls=None):
        self.routes, self.asked = {}, []
        self.failure = None  # (status, body), or "hang up"
        self.login = None
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                registry.asked.append(self.path)
                if registry.failure != "hang up":
                    status, body = registry.answer(self.path, self.headers["Authorization"])
                    self.send_response(status)
                    self.end_headers()
                    self.wfile.write(body.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def add(self, where, schema, **more):
        path = f"/schemas/ids/{where}" if isinstance(where, int) else where
        self.routes[path] = {"schema": json.dumps(schema), **more}

    def answer(self, path, authorization):
        if self.login and authorization != f"Basic {base64.b64encode(self.login).decode()}":
            return 401, '{"error_code": 401, "message": "Unauthorized"}'
        if self.failure:
            return self.failure
        if found := self.routes.get(path) or self.routes.get(path.partition("?")[0]):
            return 200, json.dumps(found)
        return 404, '{"error_code": 40403, "message": "Schema not found"}'
