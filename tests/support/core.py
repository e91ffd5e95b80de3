"""The core, driven directly."""

import json

import yaml

from prmonitor._core.monitor import Monitor
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._settings import parse_config
from prmonitor._views.exposition import Exposition
from prmonitor._views.families import FAMILIES
from prmonitor._views.metrics import write_alerts, write_snapshot
from prmonitor._views.report import models_report
from tests.support.daemon import Scrape

T0 = 1_767_225_600  # 2026-01-01, in seconds
NOW = (T0 + 400 * 86_400) * 1000


def make_config(config=None):
    return parse_config(config if isinstance(config, str) else yaml.safe_dump(config or {}))


def decode(events, config=None, now=NOW):
    config = config or make_config()
    bodies = [json.dumps(e).encode() if isinstance(e, dict) else e for e in events]
    return Decoder(config, config.events).decode(Messages(bodies), now)


class Core:
    def __init__(self, config=None, references=None):
        self.config = make_config(config)
        self.monitor = Monitor(self.config, references)
        self.rejects = []

    def send(self, events, now=NOW):
        batch, rejects = decode(events, self.config, now)
        self.rejects += rejects + self.monitor.add(batch, now)[1]
        return self

    @property
    def reasons(self):
        return [reject.reason for reject in self.rejects]

    def report(self, window=None, now=None):
        named = {spec.name: spec for spec in self.config.windows}
        return models_report(
            self.monitor.snapshot(), named.get(window, self.config.middle_window), now
        )

    def classes(self, window=None):
        [model] = self.report(window)
        return {entry["class"]: entry for entry in model["classes"]}

    def firing(self):
        self.monitor.preview()
        return {(a.rule, a.class_name, a.metric): a for a in self.monitor.firing()}

    def scrape(self, now=NOW):
        out = Exposition(FAMILIES)
        write_snapshot(out, self.monitor.snapshot(), now)
        write_alerts(out, self.monitor.firing())
        return Scrape(out.render().decode())
