"""The daemon's engine with no threads, on a clock that the test moves."""

import json

from prmonitor._daemon.engine import Engine
from prmonitor._daemon.posts import Group, Post
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._errors import InputError
from prmonitor._sources.source import Delivery
from prmonitor._state.log import Posted, encode_entry
from prmonitor._state.store import Store
from tests.support.core import NOW, Core, make_config


class Driven(Core):
    """By default it has a source that never delivers, so that it publishes no alert by itself."""

    def __init__(self, config=None, folder=None, sources=("silent",), at=NOW, down=None):
        self.config, self.rejects = make_config(config), []
        self.now, self.steady, self.store = at, 0, Store(folder)
        self.down = down or {}
        clocks = lambda: self.now, lambda: self.steady
        try:
            self.engine = Engine(self.config, {}, self.store, sources, clocks, lambda: self.down)
        except InputError:
            self.store.close()
            raise
        self.decoder = Decoder(self.config, self.config.events)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.save().crash()

    @property
    def pipeline(self):
        return self.engine._guard.pipeline

    def add(self, batch, now=NOW):
        """As a post is: logged, and then counted. But no source holds back the join's waits."""
        self.store.append([encode_entry(Posted(batch, {}, now))])
        unread, self.engine._unread = self.engine._unread, {}
        self.rejects += [reject for reject, _ in self.engine._count(batch, now, str)]
        self.engine._unread = unread
        return self

    def save(self):
        assert self.engine.save()
        return self

    def crash(self):
        self.store.close()

    def deliver(self, source, events, backlog=True, cursor=None, **more):
        bodies = [json.dumps(event).encode() for event in events]
        times = [event["timestamp"] * 1000 for event in events if "timestamp" in event]
        messages = Messages(bodies, lambda: times) if times else Messages(bodies)
        decoded = self.decoder.decode(messages, self.now)
        self.engine.deliver(source, Delivery(*decoded, str, cursor, backlog, **more))

    def post(self, events):
        body = "\n".join(map(json.dumps, events)).encode()
        self.engine.post(Group([Post(body)], self.decoder, self.now))

    def wait(self, seconds):
        self.now, self.steady = self.now + seconds * 1000, self.steady + seconds
        self.engine.tick()
