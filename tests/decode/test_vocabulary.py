import json

import pytest

from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from tests.support.core import NOW, make_config

ODD = [
    "a",
    "new",
    "",
    "1",
    1,
    1.5,
    True,
    None,
    10**30,
    float("nan"),
    ["a", "new"],
    ["a", 1, None, ["a"], {}],
    {"a": 1},
    "\ud800",
]


def read(decoder, labels, others):
    bodies = [{"prediction": a, "label": a, "model": b} for a in labels for b in others]
    batch, rejects = decoder.decode(Messages([json.dumps(body).encode() for body in bodies]), NOW)
    rows = zip(batch.origin, batch.segment, batch.actual, strict=True)
    return [
        (at, batch.segments[segment], batch.classes[name]) for at, segment, name in rows
    ], rejects


@pytest.mark.parametrize(
    "seen", [["a", "1"] * 500, [str(n) for n in range(6000)]], ids=["few", "many"]
)
def test_what_a_decoder_has_seen_changes_no_result(seen):
    config = make_config()
    fresh, used = (Decoder(config, config.events) for _ in range(2))
    assert len(read(used, seen, ["a"])[0]) == len(seen)
    expected = read(fresh, ODD, ODD)
    for _ in range(6):  # enough misses to learn again
        assert read(used, ODD, ODD) == expected
