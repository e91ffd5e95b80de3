"""The real daemon as a child process, and what it serves."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import free_port, wait_for


class Scrape:
    def __init__(self, text):
        self.text = text
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def select(self, name, **labels):
        """Write `class` as `class_`."""
        wanted = {key.rstrip("_"): value for key, value in labels.items()}.items()
        return [
            s for s in self.samples if s.name == f"prmonitor_{name}" and wanted <= s.labels.items()
        ]

    def value(self, name, **labels):
        """The value of the one matching series, or None."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def total(self, name, **labels):
        return sum(sample.value for sample in self.select(name, **labels))

    def by_class(self, name, **labels):
        return {sample.labels["class"]: sample.value for sample in self.select(name, **labels)}


class Daemon:
    def __init__(self, folder, config=None, *, state=False, host="127.0.0.1"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.address = f"{host}:{free_port()}"
        self.url = f"http://{self.address}"
        self.config_file = self.folder / "prmonitor.yaml"
        self.state_dir = self.folder / "state" if state is True else state
        self.process = None
        self.tls = None
        self.headers = {}
        self.flags = []  # more of them for `run`
        self.configure(config or {})

    def configure(self, config):
        self.config_file.write_text(config if isinstance(config, str) else yaml.safe_dump(config))

    def command(self):
        state = ["--state-dir", str(self.state_dir)] if self.state_dir else ["--no-state"]
        return ["run", "-c", str(self.config_file), "--listen", self.address, *state, *self.flags]

    def start(self, ready=True, python=("-m", "prmonitor")):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, *python, *self.command()], stdout=log, stderr=log
            )
        if ready is not None:
            self.wait_for(lambda: self.request("/-/ready" if ready else "/-/healthy")[0] == 200)
        return self

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def wait_for(self, condition, timeout=60):
        def while_alive():
            assert self.process.poll() is None, self.log
            return condition()

        return wait_for(while_alive, timeout, lambda: self.log[-4000:])

    def request(self, path, body=None, headers=None):
        request = urllib.request.Request(self.url + path, body, self.headers | (headers or {}))
        try:
            with urllib.request.urlopen(request, timeout=60, context=self.tls) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def get(self, path):
        status, text = self.request(path)
        assert status == 200, text
        return json.loads(text)

    def post(self, events):
        status, text = self.request("/api/v1/events", json.dumps(events).encode())
        assert status == 200, text
        return json.loads(text)

    def scrape(self):
        return Scrape(self.request("/metrics")[1])

    def scrape_when(self, condition, timeout=60):
        return self.wait_for(lambda: condition(seen := self.scrape()) and seen, timeout)

    def scrape_at(self, events, timeout=60):
        """The first scrape that shows at least that many events."""
        return self.scrape_when(lambda seen: seen.total("events_total") >= events, timeout)

    def alerts(self):
        return self.get("/api/v1/alerts")["alerts"]
