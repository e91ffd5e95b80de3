"""Stands in for a chat: prints each message that is posted to http://127.0.0.1:10868/."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"[chat] {message['title']}\n{message['message']}", flush=True)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


HTTPServer(("127.0.0.1", 10868), Chat).serve_forever()
