"""prmonitor.Client, against the real daemon."""

import enum
import signal
import ssl
import subprocess
import sys
import threading
import uuid

import numpy as np
import pandas as pd
import pytest
import trustme

from prmonitor import Client, InputError
from prmonitor._client.client import _as_json
from prmonitor._client.sender import Endpoint
from tests.support.daemon import Daemon
from tests.support.programs import free_port, wait_for

Fruit = enum.Enum("Fruit", {"A": "apple", "B": 2})


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    config = {"join": {}, "events": {"group_by": ["language"]}, "limits": {"request_bytes": 50_000}}
    running = Daemon(tmp_path_factory.mktemp("daemon"), config).start()
    yield running
    running.kill()


def python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


def test_predictions_and_labels_pair_up_and_close_tells_of_rejects(shared, caplog):
    client, id_ = Client(shared.url, model="fruit", version="3"), uuid.uuid4()
    client.prediction(id_, "apple", score=np.float32(0.93), language=np.str_("pt"))
    client.label(id_, "lemon")
    classes = np.array([1, 2])
    client.prediction(np.int64(7), classes, label=classes)
    classes[:] = 9
    client.label("r-1", None)
    client.label("r-2", {(1, 2): "no JSON has such a key"})
    summary = client.close()
    assert summary[:5] == (4, 1, 1, 0, {"no_prediction": 1})
    assert "prmonitor rejected 1 events, and 1 were dropped" in caplog.text
    seen = shared.scrape()
    assert (
        seen.value("actual_total", model="fruit", version="3", language="pt", class_="lemon") == 1
    )
    assert seen.value("true_positives_total", model="fruit", class_="2") == 1
    client.label("r-3", "apple")
    assert "the client is closed" in caplog.text
    assert client.close().dropped == 2


def test_a_batch_that_is_too_large_is_sent_in_parts(shared):
    with Client(shared.url, model="many") as client:
        for number in range(3000):
            client.prediction(f"many{number}", "a", label="a")
        client.prediction("huge", "a", text="x" * 60_000)
        assert client.flush(60)[:4] == (3000, 0, 1, 0)
    assert shared.scrape().value("events_total", model="many") == 3000


def test_a_lost_answer_counts_nothing_twice(shared, monkeypatch):
    real, calls = Endpoint.post, []

    def forgetful(*arguments):
        calls.append(real(*arguments))
        if len(calls) < 3:
            raise ConnectionResetError
        return calls[-1]

    monkeypatch.setattr(Endpoint, "post", forgetful)
    client = Client(shared.url, model="lost")
    client.prediction(None, "a", label="a")  # with no id, only the key can tell a repeat
    assert (client.close(60).accepted, len(calls)) == (1, 3)
    assert shared.scrape().value("events_total", model="lost") == 1


def test_while_the_daemon_is_away_a_bounded_buffer_waits_for_it(daemon, caplog):
    monitor = daemon()
    client, hopeless = (Client(monitor.url, buffer_bytes=10_000) for _ in range(2))
    for number in range(1000):
        client.prediction(number, "a", label="a")
    assert caplog.text.count("the buffer is full") == 1
    hopeless.prediction(1, "a")
    assert hopeless.close(0.1)[:4] == (0, 0, 1, 0)
    kept = client.flush(0).waiting
    assert (100 < kept < 200, client.flush(0).dropped) == (True, 1000 - kept)
    monitor.start()
    assert client.close(60).accepted == monitor.scrape().value("events_total") == kept


FORKS = """
import multiprocessing, os, sys, prmonitor
client = prmonitor.Client(sys.argv[1], model="forks", send_every=1000)
def send(name):
    client.prediction(None, name, label=name)
send("parent")
worker = multiprocessing.get_context("fork").Process(target=send, args=["worker"])
worker.start()
worker.join()
if os.fork():
    os.wait()
else:
    send("child")
assert not {"numpy", "confluent_kafka", "kafka", "aiohttp", "msgspec"} & sys.modules.keys()
"""


def test_each_process_sends_its_own_at_exit_and_loads_nothing_heavy(shared):
    assert python(FORKS, shared.url).stderr == ""
    counted = shared.scrape().by_class("actual_total", model="forks")
    assert counted == {"parent": 1, "worker": 1, "child": 1}


POOLS = """
import ctypes, multiprocessing, os, socket, socketserver, sys, threading, prmonitor
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
client = prmonitor.Client(sys.argv[1], model="pools", send_every=1000)
def send(name):
    for _ in range(100):
        client.prediction(None, name, label=name)
def in_threads(name):
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(send, [name] * 4))
def blocked(sent):
    send("blocked")
    sent.set()
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):  # no signal ends this wait
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        send("server")
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(send, [method] * 4)
    fork = multiprocessing.get_context("fork")
    with fork.Pool(2) as pool:
        pool.map(in_threads, ["threads"])
    with ProcessPoolExecutor(2, fork) as pool:
        list(pool.map(send, ["executor"] * 4))
    worker = fork.Process(target=blocked, args=[sent := fork.Event()])
    worker.start()
    sent.wait()
    threading.Event().wait(0.1)
    worker.terminate()
    worker.join()
    with socketserver.ForkingTCPServer(("127.0.0.1", 0), Handler) as server:
        for _ in range(4):
            with socket.create_connection(server.server_address):
                server.handle_request()
    send("main")
    os.kill(os.getpid(), 15)
"""


def test_pools_forking_servers_and_sigterm_lose_nothing(shared, tmp_path):
    (script := tmp_path / "pools.py").write_text(POOLS)
    done = subprocess.run([sys.executable, script, shared.url], capture_output=True, timeout=120)
    assert (done.returncode, b"prmonitor" in done.stderr) == (-signal.SIGTERM, False), done.stderr
    names = "fork", "spawn", "forkserver", "threads", "executor", "server"
    expected = dict.fromkeys(names, 400) | {"blocked": 100, "main": 100}
    assert shared.scrape().by_class("actual_total", model="pools") == expected


HANDLERS = """
import signal, sys, prmonitor
client = prmonitor.Client(sys.argv[1], model="handlers")
ours = signal.signal(signal.SIGTERM, lambda *given: (ours(*given), print("theirs")))
prmonitor.Client(sys.argv[1])
signal.raise_signal(signal.SIGTERM)
client.prediction(None, "a", label="a")
"""


def test_a_programs_own_handler_of_sigterm_decides(shared):
    assert python(HANDLERS, shared.url).stdout == "theirs\n"
    assert shared.scrape().value("events_total", model="handlers") == 1


def test_a_client_for_each_request_delivers_or_says_so_and_leaves_no_thread(
    shared, monkeypatch, caplog
):
    monkeypatch.setattr("prmonitor._client.endings.CLOSE_WITHIN", 0.2)
    before = set(threading.enumerate())
    Client(f"http://127.0.0.1:{free_port()}").prediction(None, "a", label="a")
    for _ in range(30):
        Client(shared.url, model="each", send_every=1000).prediction(None, "a", label="a")
    wait_for(lambda: set(threading.enumerate()) <= before)
    assert shared.scrape().value("events_total", model="each") == 30
    assert caplog.text.count("1 were dropped") == 1


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Fruit.A, '"apple"'),
        ({Fruit.A: 0.5, Fruit.B: 0.5}, '{"apple":0.5,"2":0.5}'),
        (
            [dict(zip(np.array([3, 7]), np.array([0.25, 0.75]), strict=True))],
            '[{"3":0.25,"7":0.75}]',
        ),
        ({"score": {np.True_: 1, np.float32(0.1): 0}}, '{"score":{"true":1,"0.1":0}}'),
        (pd.NA, "null"),
        (pd.NaT, "null"),
        (np.datetime64("NaT", "s"), "null"),
        (np.bytes_(b"a"), '"a"'),
        (b"a\xff", r'"a\\xff"'),
        (np.array([b"a"]), '["a"]'),
        (np.float32(0.1), "0.1"),
        (np.float32("nan"), "NaN"),
        (np.array([[0.7, 0.3]], np.float32), "[[0.7,0.3]]"),
        (pd.Series([0.7, None], dtype="Float32"), "[0.7,null]"),
    ],
)
def test_values_are_sent_as_a_table_of_them_is_read(value, text):
    assert _as_json(value) == text


def test_a_token_and_a_ca(daemon, tmp_path):
    authority, pem = trustme.CA(), str(tmp_path / "pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca"))
    monitor = daemon({"http": {"tls": {"cert_file": pem, "key_file": pem}, "token": "t0ken"}})
    monitor.url = monitor.url.replace("http", "https")
    monitor.tls = ssl.create_default_context(cafile=ca_file)
    monitor.start()

    def sent(timeout=60, **options):
        client = Client(monitor.url, **options)
        client.prediction(1, "a", label="a")
        return client.close(timeout)

    assert sent(token="t0ken\n", ca_file=ca_file)[:3] == (1, 0, 0)
    assert "status 401" in sent(token="wrong", ca_file=ca_file).errors[0]
    assert sent(0.3, token="t0ken")[:3] == (0, 0, 1)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "http://u:hunter2@127.0.0.1", "http://127.0.0.1:x"])
def test_a_wrong_url_is_refused_at_once_and_not_quoted(url):
    with pytest.raises(InputError, match="must look like") as raised:
        Client(url)
    assert "hunter2" not in str(raised.value)
