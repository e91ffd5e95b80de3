"""The manual's AnalysisTemplate, asked and judged as Argo Rollouts' web provider does it."""

import json
import re
from urllib.parse import urlsplit

import yaml

from tests.daemon.test_http import AS_IF_PUBLIC
from tests.support.examples import pairs
from tests.support.programs import ROOT

[TEXT] = re.findall(r"(apiVersion: argoproj.*?)```", (ROOT / "docs/incidents.md").read_text(), re.S)
[METRIC] = yaml.safe_load(TEXT)["spec"]["metrics"]
ODD = '1.1+abc&d="e" #%41'


def measure(monitor, **arguments):
    """Argo puts each argument, quoted, into the JSON of the whole metric."""
    text = re.sub(
        r"{{ args.(\w+) }}", lambda m: json.dumps(arguments[m[1]])[1:-1], json.dumps(METRIC)
    )
    web = json.loads(text)["provider"]["web"]
    status, answer = monitor.request(
        urlsplit(web["url"]).path, json.dumps(web["jsonBody"]).encode()
    )
    return json.loads(answer)["verdict"] if status == 200 else status


def test_only_worse_aborts():
    assert METRIC["failureCondition"] == 'result == "worse"'
    assert METRIC["consecutiveErrorLimit"] == 2**31 - 1
    assert urlsplit(METRIC["provider"]["web"]["url"]).hostname.endswith(".svc")


def test_any_version_is_judged_where_posting_events_is_closed(daemon):
    monitor = daemon(state=True).start()
    for version, wrong in ("1.0", 10), (ODD, 500), ("1.1+abc", 500):
        own = {"model": "router", "version": version, "timestamp": "2026-01-05T09:00:00Z"}
        monitor.post(
            pairs("a", "a", count=1000 - wrong, **own) + pairs("b", "a", count=wrong, **own)
        )
    monitor.stop()
    monitor.start(python=("-c", AS_IF_PUBLIC))
    asked = [("1.0", ODD), ("1.0", "new"), ("1.0", "1.0"), ("old", ODD)]
    answers = [measure(monitor, baseline=old, candidate=new) for old, new in asked]
    assert answers == ["worse", "undecided", 400, 404]
    unencoded = "/api/v1/compare?model=router&baseline=1.0&candidate=1.1+abc"
    assert monitor.get(unencoded)["verdict"] == "worse"
