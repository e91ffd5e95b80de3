"""The daemon's engine with no threads, on a clock that the test moves."""

import json

from prmonitor._daemon.checkpoints import Now
from prmonitor._daemon.engine import Engine
from prmonitor._daemon.posts import Group, Post
from prmonitor._daemon.state import DaemonState
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._sources.source import Delivery
from prmonitor._state.store import Store
from tests.support.core import NOW, make_config


class Driven:
    def __init__(self, sources, config, folder=None, at=NOW):
        config, self.now = make_config(config), Now(at, 0)
        self.state = DaemonState(config, {}, Store(folder), sources)
        self.engine = Engine(self.state, self.now, lambda: None)
        self.decoder = Decoder(config, config.events)

    def deliver(self, source, events, backlog=True, cursor=None, **more):
        bodies = [json.dumps(event).encode() for event in events]
        times = [event["timestamp"] * 1000 for event in events if "timestamp" in event]
        messages = Messages(bodies, lambda: times) if times else Messages(bodies)
        decoded = self.decoder.decode(messages, self.now.wall)
        self.engine.deliver(self.now, source, Delivery(*decoded, str, cursor, backlog, **more))

    def post(self, events):
        body = "\n".join(map(json.dumps, events)).encode()
        self.engine.post(self.now, Group([Post(body)], self.decoder, self.now.wall))

    def wait(self, seconds):
        self.now = Now(self.now.wall + seconds * 1000, self.now.steady + seconds)
        self.engine.tend(self.now)
