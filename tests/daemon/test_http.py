import base64
import gzip
import json
import socket
import ssl
import subprocess
import sys

import pytest
import trustme

from prmonitor._daemon import server
from prmonitor._daemon.posts import split_body
from prmonitor._events.batch import REASONS
from tests.support.core import decode
from tests.support.daemon import Daemon
from tests.support.examples import five_fruits, pairs

HIT = b'{"label": "a", "prediction": "a"}'


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    config = {
        "alerts": {"floor": 0.7},
        "limits": {"request_bytes": 200_000},
        "log": {"format": "json"},
    }
    running = Daemon(tmp_path_factory.mktemp("daemon"), config).start()
    yield running
    assert running.stop() == 0


def test_posted_events_show_in_metrics_report_alerts_and_log(shared):
    assert {s.labels["reason"] for s in shared.scrape().select("events_rejected_total")} == {
        *REASONS
    }
    answer = shared.post([*five_fruits(), {"prediction": "apple"}])
    assert answer == {
        "accepted": 900,
        "rejected": 1,
        "reasons": {"no_label": 1},
        "errors": [{"message": 901, "reason": "no_label", "detail": "no label"}],
    }
    assert shared.scrape().value("recall", model="fruit", window="5m", class_="apple") == 0.5
    [fruit] = shared.get("/api/v1/report?window=1h&model=fruit")["models"]
    assert fruit["worst"] == {"class": "apple", "metric": "recall", "value": 0.5}
    [alert] = shared.wait_for(shared.alerts)
    assert (alert["rule"], alert["class"], alert["resolved_at"]) == ("floor", "apple", None)
    assert shared.scrape().value("alert", rule="floor", class_="apple", metric="recall") == 1
    [logged] = [line for line in map(json.loads, shared.log.splitlines()) if "alert" in line]
    assert logged["alert"] == alert


@pytest.mark.parametrize(
    ("body", "accepted", "reasons"),
    [
        (HIT, 1, []),
        (b'{\n "label": "a",\n "prediction": "a"\n}\n', 1, []),
        (b"\xef\xbb\xbf" + HIT + b"\r\n\r\n" + HIT, 2, []),
        (HIT + b"\n{broken\n" + HIT, 2, ["malformed"]),
        (b"[" + HIT + b', {"label": NaN, "prediction": "a"}, 5]', 1, ["no_label", "malformed"]),
        (b"[" + HIT + b', {"label": "\\ud800", "prediction": "a"}]', 1, ["malformed"]),
        (b"[" * 100_000, 0, ["too_deep"]),
        (b"", 0, []),
    ],
    ids=range(8),
)
def test_a_body_is_an_object_an_array_or_lines(body, accepted, reasons):
    batch, rejects = decode(split_body(body))
    assert (len(batch), [reject.reason for reject in rejects]) == (accepted, reasons)


def test_wrong_requests_are_told_why(shared):
    assert shared.request("/api/v1/report?window=2h") == (
        400,
        "no such window; there are 5m, 1h, 24h\n",
    )
    assert shared.request("/nowhere")[0] == 404
    status, text = shared.request("/api/v1/events", b" " * 200_001)
    assert (status, "limits.request_bytes" in text) == (413, True)
    zipped = {"Content-Encoding": "gzip"}
    assert shared.request("/api/v1/events", gzip.compress(b" " * 10**7), zipped)[0] == 413
    assert shared.request("/api/v1/events", b"not gzip", zipped)[0] == 400
    assert "raceback" not in shared.log


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Encoding: gzip\r\nContent-Length: 8\r\n\r\nnot gzip",
        b"Transfer-Encoding: chunked\r\n\r\nnot a size\r\n",
        b"Content-Length: many\r\n\r\n",
        b"Authorization: Bearer hunter2\x00\r\n\r\n",
    ],
)
def test_broken_http_is_counted_and_its_text_stays_out_of_the_log(shared, rest):
    before = shared.scrape().value("http_requests_refused_total", reason="broken")
    host, port = shared.address.split(":")
    with socket.create_connection((host, int(port)), timeout=30) as connection:
        connection.sendall(b"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\n" + rest)
        answer = connection.makefile("rb").read()  # to the hang-up, which follows any log line
    assert answer.split()[1] == b"400"
    assert "raceback" not in shared.log
    assert "hunter2" not in shared.log
    assert "refused a request as broken" in shared.log
    assert shared.scrape().value("http_requests_refused_total", reason="broken") == before + 1


def test_a_web_page_cannot_post(shared):
    assert shared.request("/api/v1/events", HIT, {"Origin": "https://example.com"})[0] == 403


def test_only_our_own_page_may_accept_and_it_may_do_nothing_else(shared):
    def status(origin, site=None, path="incidents/unknown/accept"):
        headers = {"Origin": origin} | ({"Sec-Fetch-Site": site} if site else {})
        return shared.request(f"/api/v1/{path}", HIT, headers)[0]

    assert status(shared.url) == status("https://proxy.example", "same-origin") == 404
    assert status("https://example.com") == status("null") == status("http://127.0.0.1:1") == 403
    assert status(shared.url, "same-site") == status(shared.url, "cross-site") == 403
    assert {status(shared.url, "same-origin", p) for p in ("events", "labels", "erase")} == {403}


def test_slow_clients_stall_nothing(shared):
    host, port = shared.address.split(":")
    slow = [socket.create_connection((host, int(port))) for _ in range(60)]
    for connection in slow[:30]:
        connection.sendall(
            b"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"
        )
    for connection in slow[30:]:
        connection.sendall(b"GET /metr")
    assert shared.post(pairs("a", "a", model="slow"))["accepted"] == 1
    assert shared.scrape().value("events_total", model="slow") == 1
    for connection in slow:
        connection.close()


def test_a_taken_port_is_a_clear_error(shared):
    done = subprocess.run(
        [sys.executable, "-m", "prmonitor", *shared.command()], capture_output=True
    )
    assert (done.returncode, b"cannot listen on" in done.stderr) == (2, True)


def basic(credentials):
    return {"Authorization": "Basic " + base64.b64encode(credentials.encode()).decode()}


def test_tls_with_a_token_or_a_password(daemon, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    tls = dict.fromkeys(("cert_file", "key_file"), str(tmp_path / "pem"))
    secrets = {"token": "t0ken", "basic_auth": {"username": "ann", "password": "pässword"}}
    monitor = daemon({"http": {"tls": tls, **secrets}})
    monitor.url, monitor.tls = monitor.url.replace("http", "https"), ssl.create_default_context()
    authority.configure_trust(monitor.tls)
    monitor.start()
    for wrong in (
        {},
        {"Authorization": "Bearer nö"},
        {"Authorization": "Basic !"},
        basic("bob:pässword"),
    ):
        assert monitor.request("/metrics", headers=wrong)[0] == 401
        assert monitor.request("/api/v1/events", HIT, wrong)[0] == 401
    for right in {"Authorization": "Bearer t0ken"}, basic("ann:pässword"), basic("any:t0ken"):
        assert monitor.request("/api/v1/events", HIT, right)[0] == 200
    assert "t0ken" not in monitor.log


# Test servers stay on loopback, so the daemon is made to believe that its address is public.
AS_IF_PUBLIC = (
    "import sys, prmonitor._daemon.server as a; a._is_loopback = lambda host: False\n"
    "from prmonitor._cli.main import main; sys.exit(main())"
)


@pytest.mark.parametrize(
    ("http", "status"),
    [
        ({}, 403),
        ({"allow_unauthenticated_writes": True}, 200),
        ({"token": "t", "ingest": False}, 403),
    ],
)
def test_posting_on_a_public_address_must_be_opened(daemon, http, status):
    monitor = daemon({"http": http}).start(python=("-c", AS_IF_PUBLIC))
    monitor.headers = {"Authorization": "Bearer t"}
    assert monitor.request("/api/v1/events", HIT)[0] == status
    assert monitor.request("/metrics")[0] == 200
    # A page under a name that is not known to be ours may accept only with credentials.
    for host, allowed in (monitor.address, bool(http)), ("borrowed.example", "token" in http):
        own = {"Host": host, "Origin": f"http://{host}"}
        assert monitor.request("/api/v1/incidents/x/accept", b"", own)[0] == (
            404 if allowed else 403
        )


@pytest.mark.parametrize("http", [{}, {"token": "t"}])
def test_on_a_public_address_single_events_need_credentials_and_figures_do_not(daemon, http):
    events = {"examples": True, "attributes": ["user"]}
    config = {"events": events, "http": http | {"allow_unauthenticated_writes": True}}
    monitor = daemon(config | {"alerts": {"floor": 0.7}}).start(python=("-c", AS_IF_PUBLIC))
    monitor.headers = {"Authorization": "Bearer t", "Host": "prmonitor.ml.svc"}
    own = {"id": "secret-id", "user": "secret-user"}
    monitor.post([*five_fruits(**own), *pairs("a", "a", timestamp="secret-time")])
    monitor.wait_for(monitor.alerts)
    [line] = monitor.get("/page/models")["models"]
    paths = ["/metrics", "/page/models", f"/page/model?key={line['key']}&class=apple"]
    paths += [f"/api/v1/{name}" for name in ("report", "alerts", "rejects", "examples")]
    statuses, texts = zip(*map(monitor.request, paths), strict=True)
    assert statuses == (*[200] * 6, 200 if http else 403)
    shown = [word in "".join(texts) for word in ("secret-id", "secret-user", "secret-time")]
    assert shown == [bool(http)] * 3


def test_on_loopback_only_our_own_names_are_answered(daemon):
    http = {"hosts": ["Monitor.example.com"], "external_url": "https://ml.example.com/prmonitor"}
    monitor = daemon({"http": http}).start()
    own = ["localhost:1", "LOCALHOST.", "a.localhost", "127.0.0.2", "[::1]:10867"]
    own += ["monitor.example.com:8080", "ml.example.com"]
    foreign = ["example.com", "localhost.example.com", "127.0.0.1.example.com", "10.0.0.1", "[", ""]
    for host in own + foreign:
        status, text = monitor.request("/api/v1/examples", headers={"Host": host})
        assert (status, "http.hosts" in text) == ((200, False) if host in own else (403, True)), (
            host
        )


def test_only_loopback_addresses_count_as_local():
    hosts = ("127.0.0.1", "::1", "localhost", "0.0.0.0", "::")
    assert [server._is_loopback(host) for host in hosts] == [True] * 3 + [False] * 2


@pytest.mark.parametrize("config", [{"join": {}}, {"unlabelled": "keep"}])
def test_the_report_lists_each_model_once_with_labels_or_without(daemon, config):
    monitor = daemon(config).start()
    monitor.post([{"id": name, "model": name, "prediction": "a", "label": "a"} for name in "mn"])
    monitor.post([{"id": "o", "model": "o", "prediction": "a"}])

    def listed(query):
        return [entry["model"] for entry in monitor.get(f"/api/v1/report{query}")["models"]]

    assert sorted(listed("")) == ["m", "n", "o"]
    assert (listed("?model=n"), listed("?model=o"), listed("?model=x")) == (["n"], ["o"], [])
