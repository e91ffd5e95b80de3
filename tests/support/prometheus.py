"""Real Prometheus and Alertmanager, and a webhook for them to call, all on loopback."""

import json
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import yaml

from tests.support.programs import free_port, program, wait_for


def run(*command, **options):
    """The output of a program that must succeed."""
    words = [program(command[0]), *map(str, command[1:])]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Prometheus:
    def __init__(self, address):
        self.address = address
        self.at = {}  # empty for now, or a `time` that queries are asked about

    def api(self, path, **parameters):
        url = f"http://{self.address}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{parameters}: {error.read().decode()}") from None

    def query(self, expr):
        """Pairs of labels and value."""
        found = self.api("query", query=expr, **self.at)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]


@contextmanager
def prometheus(folder, targets, rules=None, alertmanager=None):
    """Scrapes each target with a `pod` label of its own, as Kubernetes would."""
    replicas = [{"targets": [t], "labels": {"pod": f"pod-{n}"}} for n, t in enumerate(targets)]
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "scrape_configs": [{"job_name": "monitor", "static_configs": replicas}],
    }
    if rules:
        config["rule_files"] = [str(rules)]
        config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
    flags = f"--storage.tsdb.path={folder}/data", "--rules.alert.resend-delay=10s"
    with _serving(folder, program("prometheus"), config, flags) as address:
        yield Prometheus(address)


def alertmanager(folder, config):
    """Yields its address."""
    flags = f"--storage.path={folder}/data", "--cluster.listen-address="
    return _serving(folder, program("prometheus-alertmanager", "alertmanager"), config, flags)


@contextmanager
def webhook():
    """Yields its URL, and the list that it adds each notification to."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", received
        finally:
            server.shutdown()


@contextmanager
def _serving(folder, path, config, flags):
    folder.mkdir()
    (folder / "config.yml").write_text(yaml.safe_dump(config))
    address, log = f"127.0.0.1:{free_port()}", folder / "log"
    command = [path, f"--config.file={folder}/config.yml", f"--web.listen-address={address}"]
    with log.open("wb") as output:
        process = subprocess.Popen([*command, *flags], stdout=output, stderr=output)

    def ready():
        assert process.poll() is None, log.read_text()
        with urllib.request.urlopen(f"http://{address}/-/ready", timeout=10):
            return True

    try:
        wait_for(ready, explain=log.read_text)
        yield address
    finally:
        process.kill()
        process.wait()
