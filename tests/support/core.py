"""The one driver of the core. Tests go through it, and name no internals of the pipeline."""

import json

import yaml

from prmonitor._config.schema import Config
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config
from prmonitor._views.metrics import exposition
from prmonitor._views.report import models_report
from tests.support.daemon import Scrape

T0 = 1_767_225_600  # 2026-01-01, in seconds
NOW = (T0 + 400 * 86_400) * 1000


def make_config(config=None):
    if isinstance(config, Config):
        return config
    return parse_config(config if isinstance(config, str) else yaml.safe_dump(config or {}))


def decode(events, config=None, now=NOW):
    config = config or make_config()
    bodies = [json.dumps(e).encode() if isinstance(e, dict) else e for e in events]
    return Decoder(config, config.events).decode(Messages(bodies), now)


class Core:
    def __init__(self, config=None, references=None):
        self.config = make_config(config)
        self.pipeline = Pipeline(self.config, references)
        self.rejects = []

    def send(self, events, now=NOW):
        batch, rejects = decode(events, self.config, now)
        self.rejects += rejects
        return self.add(batch, now)

    def add(self, batch, now=NOW):
        self.rejects += self.pipeline.process(batch, now).rejects
        self.pipeline.flush()
        return self

    def reload(self, config, references=None):
        self.config = make_config(config)
        self.pipeline.configure(self.config, references or {})
        self.pipeline.evaluate_open()
        return self

    @property
    def reasons(self):
        return [reject.reason for reject in self.rejects]

    def snapshot(self):
        self.pipeline.publish_alerts()
        return self.pipeline.snapshot()

    def report(self, window=None, now=None):
        named = {spec.name: spec for spec in self.config.windows}
        return models_report(self.snapshot(), named.get(window, self.config.middle_window), now)

    def classes(self, window=None):
        [model] = self.report(window)
        return {entry["class"]: entry for entry in model["classes"]}

    def firing(self):
        """With the open step evaluated."""
        self.pipeline.evaluate_open()
        return {(a.rule, a.class_name, a.metric): a for a in self.snapshot().firing}

    def ended(self):
        return list(self.snapshot().resolved)

    def alerts(self):
        """All that there have been, with the open step evaluated."""
        self.pipeline.evaluate_open()
        return [*self.snapshot().firing, *self.ended()]

    def scrape(self, now=NOW):
        return Scrape(b"".join(exposition(self.snapshot(), now).parts()).decode())
