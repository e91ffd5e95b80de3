"""Posts in pieces, in groups, and more than once."""

import gzip
import json
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prmonitor._daemon import posts
from prmonitor._state.store import Store
from tests.support.daemon import Daemon, Scrape

EVENTS = "/api/v1/events"
HIT = {"label": "a", "prediction": "a"}
VALUES = st.recursive(
    st.text('"\\[]{},a\n', max_size=5) | st.integers(0, 9),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('"},', max_size=2), inner),
    max_leaves=6,
)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    config = {"join": {}, "limits": {"models": 30}}
    running = Daemon(tmp_path_factory.mktemp("daemon"), config, state=True).start()
    yield running
    running.kill()


@given(st.lists(VALUES, min_size=2), st.sampled_from(["array", "pretty", "object", "\n", "\r\n"]))
def test_a_body_in_pieces_gives_the_same_messages(values, form):
    if form in ("array", "pretty"):
        text = json.dumps(values, indent=1 if form == "pretty" else None)
    elif form == "object":
        text, values = json.dumps({"all": values}, indent=1), [{"all": values}]
    else:
        text = form.join(map(json.dumps, values))
    with patch.object(posts, "PIECE", 5):
        pieces = list(posts.split_in_pieces(f"\ufeff{text}\n".encode()))
    assert [json.loads(message) for piece in pieces for message in piece] == values


def test_posts_that_come_together_each_get_their_own_answer(shared):
    def post(number):
        own = [HIT | {"model": "together", "count": number}] * number
        return shared.post([*own, {"model": "together"}])

    with ThreadPoolExecutor(16) as clients:
        found = list(clients.map(post, range(1, 65)))
    assert [(a["accepted"], a["rejected"], a["errors"][0]["message"]) for a in found] == [
        (number**2, 1, number + 1) for number in range(1, 65)
    ]
    assert shared.scrape().value("events_total", model="together") == sum(n**2 for n in range(65))


def test_a_large_post_numbers_its_messages_through_its_pieces_and_survives_a_kill(shared):
    events = [HIT | {"model": "large", "id": f"large{n}"} for n in range(60_000)]
    answer = shared.post([*events, {}, *events[:5]])
    assert (answer["accepted"], answer["errors"][0]["message"]) == (60_005, 60_001)
    shared.kill()
    assert shared.start().scrape().value("events_total", model="large") == 60_000


def test_a_post_that_is_slower_to_arrive_is_later(shared):
    body = json.dumps({"id": "slow", "label": "slow"}).encode()
    shared.post({"id": "slow", "prediction": "a", "model": "order"})
    host, port = shared.address.split(":")
    with socket.create_connection((host, int(port))) as slow:
        head = f"POST {EVENTS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        slow.sendall(head.encode() + body[:5])
        shared.post({"id": "slow", "label": "quick"})
        slow.sendall(body[5:])
        assert slow.recv(100).split()[1] == b"200"
    seen = shared.scrape().by_class("window_actual", model="order", window="1h")
    assert seen == {"a": 0, "quick": 0, "slow": 1}


BACKWARDS = """
import itertools, sys
from prmonitor._cli.main import main
from prmonitor._daemon import ingest
ingest.wall_time = itertools.count(ingest.wall_time(), -1000).__next__
sys.exit(main())
"""


def test_the_later_post_wins_even_if_the_clock_is_set_back(daemon):
    monitor = daemon({"join": {}}).start(python=("-c", BACKWARDS))
    for event in {"prediction": "a"}, {"label": "z"}, {"label": "a"}, {"label": "m"}:
        monitor.post({"id": 1} | event)
    assert monitor.scrape().by_class("window_actual", window="1h") == {"a": 0, "z": 0, "m": 1}


def test_a_repeated_key_counts_nothing_and_gets_the_first_answer_even_after_a_kill(shared):
    body, key = json.dumps([HIT | {"model": "keyed"}, {}]).encode(), {"Idempotency-Key": "k1"}
    with ThreadPoolExecutor(8) as clients:
        [first] = set(clients.map(lambda _: shared.request(EVENTS, body, key), range(8)))
    shared.kill()
    assert shared.start().request(EVENTS, body, key) == first
    assert (first[0], json.loads(first[1])["accepted"]) == (200, 1)
    assert shared.request(EVENTS, body + b" ", key)[0] == 422
    seen = shared.scrape()
    assert seen.value("events_total", model="keyed") == 1
    assert seen.value("http_requests_refused_total", reason="key_reused") == 1


def test_a_repeat_hears_of_what_a_limit_refused_with_no_state_directory_too(daemon):
    monitor = daemon({"limits": {"models": 1}}).start()
    body = json.dumps([HIT, HIT | {"model": "other", "count": 5}]).encode()
    [(_, text)] = {monitor.request(EVENTS, body, {"Idempotency-Key": "k"}) for _ in range(2)}
    assert (json.loads(text)["accepted"], json.loads(text)["reasons"]) == (1, {"limit": 1})
    assert monitor.scrape().total("events_total") == 1


def test_only_the_newest_keys_are_kept(monkeypatch):
    monkeypatch.setattr("prmonitor._state.store.KEPT_ANSWERS", 2)
    store = Store(None)
    for key in b"a", b"b", b"c":
        store.append([], {key: 1})
    assert store.answers([b"a", b"b", b"c"]) == {b"b": 1, b"c": 1}


@pytest.mark.parametrize(("asked", "sent"), [("gzip", "gzip"), ("br, gzip;q=0", None), ("", None)])
def test_a_scrape_is_streamed_and_gzipped_when_asked(shared, asked, sent):
    request = urllib.request.Request(f"{shared.url}/metrics", None, {"Accept-Encoding": asked})
    with urllib.request.urlopen(request) as response:
        headers, body = response.headers, response.read()
    assert (headers["Content-Encoding"], headers["Transfer-Encoding"]) == (sent, "chunked")
    assert Scrape((gzip.decompress(body) if sent else body).decode()).total("build_info") == 1
