"""Every query of the dashboard, on real Prometheus scraping two replicas that read Kafka."""

import json
import re
import time
from contextlib import ExitStack

import pytest
from pytest import approx

from prmonitor._generate.dashboard import dashboard_file
from tests.support.core import make_config
from tests.support.daemon import Daemon
from tests.support.examples import FRUITS, five_fruits, pairs
from tests.support.programs import wait_for
from tests.support.prometheus import prometheus

HOSTILE = 'a"b\\c\n{{ . }} <script>'
CONFIG = {
    "events": {
        "group_by": ["country"],
        "fields": {"score": "p", "judge": "judge"},
        "positive_class": "apple",
    },
    "join": True,
    "alerts": {"floor": 0.7},
}
CHOSEN = {"job": "monitor", "model": "fruit", "window": "1h", "__rate_interval": "1m"}


def events():
    many = [f"c{number}" for number in range(999)] + [HOSTILE]
    return [
        *five_fruits(version="1", country="se"),
        *pairs(FRUITS * 20, FRUITS * 20, model="fruit", version="2", country="no"),
        *[{"model": "fruit", "version": "2", "country": "no", "prediction": "apple"}] * 60,
        *pairs([*many, HOSTILE], [*many, "c0"], model="wide"),
        *({"model": "llm", "version": "1", "prediction": "a", "judge": each} for each in "aaab"),
        {"model": "llm", "version": "2", "prediction": "a", "judge": "a", "label": "a"},
        {"label": "apple"},
    ]


@pytest.fixture(scope="module")
def server(kafka, tmp_path_factory):
    folder, topic = tmp_path_factory.mktemp("dashboard"), kafka.topic()
    kafka.send(
        topic,
        [
            event | {"id": number, "p": 0.9 if event.get("prediction") == "apple" else 0.1}
            for number, event in enumerate(events())
        ],
    )
    config = CONFIG | {"kafka": {"brokers": [kafka.address], "topics": [topic]}}
    replicas = [Daemon(folder / name, config) for name in "ab"]
    with ExitStack() as stack:
        for replica in replicas:
            stack.callback(replica.start(ready=None).kill)
        targets = [replica.address for replica in replicas]
        server = stack.enter_context(prometheus(folder / "prometheus", targets))
        wait_for(
            lambda: server.query("count(prmonitor_alert) == 2"), explain=lambda: replicas[0].log
        )
        rejects = 'rate(prmonitor_events_rejected_total{reason="malformed"}[1m])'
        wait_for(lambda: server.query(f"count({rejects}) == 2"))
        kafka.send(topic, [b"{", *pairs(["a"], ["a"], model="late")])
        wait_for(lambda: stop_time(server, f"count({rejects} > 0 and on (pod) up == 1) == 2"))
        yield server


def stop_time(server, wanted):
    """On a busy machine a later scrape may time out, so all tests ask about one moment."""
    server.at = {}
    [(_, scraped)] = server.query("min(timestamp(up))")
    server.at = {"time": scraped}
    return server.query(wanted)


class Grafana:
    """Fills in the variables and sends the queries, as Grafana would."""

    def __init__(self, server, config=CONFIG, **chosen):
        self.server = server
        self.dashboard = json.loads(dashboard_file(make_config(config)))
        self.variables = {v["name"]: v for v in self.dashboard["templating"]["list"]}
        self.values = {name: v.get("allValue") for name, v in self.variables.items()}
        self.values |= CHOSEN | {name.rstrip("_"): value for name, value in chosen.items()}
        self.panels = {panel["title"]: panel for panel in self.dashboard["panels"]}

    def filled(self, expr):
        return re.sub(r"\$(\w+)", lambda match: self.values[match[1]], expr)

    def results(self, target):
        """Each series' labels and last value."""
        expr = self.filled(target["expr"])
        if target.get("instant"):
            return self.server.query(expr)
        now = self.server.at["time"]
        found = self.server.api("query_range", query=expr, start=now - 60, end=now, step=1)
        return [(series["metric"], float(series["values"][-1][1])) for series in found["result"]]

    def legends(self, title):
        def legend(target, labels):
            name = re.sub(r"{{(\w+)}}", lambda m: labels.get(m[1], ""), target["legendFormat"])
            return name.strip()

        found = [
            (legend(target, labels), value)
            for target in self.panels[title]["targets"]
            for labels, value in self.results(target)
        ]
        assert len(dict(found)) == len(found), f"two lines share a name: {found}"
        return dict(found)

    def rows(self, title):
        """The table after its transformations, in its order."""
        panel, merged = self.panels[title], {}
        arrangement = panel["transformations"][1]["options"]
        for target, column in zip(
            panel["targets"], arrangement["renameByName"].values(), strict=True
        ):
            for labels, value in self.results(target):
                assert labels.keys() <= arrangement["indexByName"].keys()
                merged.setdefault(frozenset(labels.items()), dict(labels))[column] = value
        [order] = panel["options"]["sortBy"]
        return sorted(merged.values(), key=lambda r: r[order["displayName"]], reverse=order["desc"])

    def choices(self, name):
        query = self.filled(self.variables[name]["query"])
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", query).groups()
        return self.server.api(f"label/{label}/values", **{"match[]": series})


@pytest.mark.parametrize("config", [CONFIG, {}], ids=["its own config", "the default"])
def test_every_query_returns_data(server, config):
    for title, panel in Grafana(server, config).panels.items():
        grafana = Grafana(server, config, model="llm" if "judge" in title else "fruit")
        for target in panel["targets"]:
            assert grafana.results(target), (title, target["refId"])


def test_variables_offer_what_the_model_has(server):
    grafana = Grafana(server)
    assert {name: grafana.choices(name) for name in grafana.variables.keys() - {"datasource"}} == {
        "job": ["monitor"],
        "model": ["fruit", "late", "llm", "wide"],
        "version": ["1", "2"],
        "group_country": ["no", "se"],
        "window": ["1h", "24h", "5m", "7d"],
        "class": sorted(FRUITS),
    }


def test_the_top_names_the_broken_class_and_counts_two_replicas_once(server):
    grafana = Grafana(server)
    assert grafana.legends("Worst metric") == {"apple recall 1 se": 0.5}
    assert grafana.legends("Accuracy") == {"accuracy": 0.871}
    assert grafana.legends("Alerts firing") == {"alerts": 1}
    assert grafana.legends("Labelled events") == {"events": 1000}
    [incident] = grafana.rows("Open incidents")
    assert "recall of apple is 0.50" in incident["message"]
    [alert] = grafana.rows("Firing alerts")
    assert "recall of apple is 0.50" in alert["message"]
    assert alert["started"] / 1000 == approx(time.time(), abs=600)
    [(labels, _)] = grafana.results(grafana.dashboard["annotations"]["list"][0])
    assert (labels["rule"], labels["class"], labels["metric"]) == ("floor", "apple", "recall")


def test_classes_come_worst_first_with_their_floors_drift_and_confusions(server):
    grafana = Grafana(server, version="1")
    where = {"version": "1", "country": "se"}
    rows = grafana.rows("Precision and recall, worst first")
    assert len(rows) == 10
    assert rows[0].pop("surely under") == approx(0.575, abs=0.001)
    assert rows[0] == {"class": "apple", "metric": "recall", **where, "value": 0.5, "out of": 180}
    assert (rows[1]["class"], rows[1]["value"], rows[1]["out of"]) == ("grape", 173 / 211, 211)
    worst = grafana.legends("Worst classes")
    assert (worst["apple 1 se"], worst["floor of apple"], len(worst)) == (0.5, 0.7, 10)
    assert grafana.legends("Drift ratio (w_a/w_t)")["apple 1 se"] == 100 / 180
    top = grafana.rows("Top confusions")[:2]
    assert {(row["actual"], row["predicted"], row["events"]) for row in top} == {
        ("apple", "grape", 30),
        ("apple", "orange", 30),
    }


def test_versions_stand_side_by_side(server):
    grafana = Grafana(server)
    assert grafana.rows("Versions side by side") == [
        {"version": "1", "worst metric": 0.5, "accuracy": 771 / 900, "events": 900},
        {"version": "2", "worst metric": 1, "accuracy": 1, "events": 100},
    ]
    assert grafana.legends("Worst metric and accuracy") == {
        "worst metric 1": 0.5,
        "worst metric 2": 1,
        "accuracy 1": 771 / 900,
        "accuracy 2": 1,
    }


def test_label_panels_show_what_is_still_unlabelled(server):
    grafana = Grafana(server)
    least = grafana.rows("Label coverage")[0]
    assert (least["class"], least["version"], least["coverage"]) == ("apple", "2", 20 / 80)
    lowest = grafana.rows("Recall ceiling")[0]
    assert (lowest["class"], lowest["ceiling"]) == ("apple", approx(100 / 180))
    assert grafana.legends("Waiting for the other half") == {"predictions": 60, "labels": 1}


def test_a_figure_that_is_not_exact_says_so(server):
    grafana = Grafana(server, version="2", class_="apple")
    rows = {row["metric"]: row for row in grafana.rows("Precision and recall, worst first")}
    assert (rows["precision"]["kind"], rows["precision"]["out of"]) == ("estimated", 20)
    [name] = grafana.legends("Worst metric")
    assert name.endswith(" estimated")


def test_estimates_and_scores_stand_beside_the_exact_figures(server):
    grafana = Grafana(server, version="1")
    worst = grafana.rows("Estimates, beside the exact figures")[0]
    assert (worst["class"], worst["metric"], worst["labelled only"]) == ("apple", "recall", 0.5)
    assert worst["at least"] <= worst["estimated"] == approx(0.5) and worst["at most"] >= 0.5
    [apple] = grafana.rows("Scores")
    assert apple["roc auc"] == approx((90 / 180 + 710 / 720) / 2)


def test_health_shows_each_replica(server):
    grafana = Grafana(server)
    assert grafana.legends("Events a second").keys() == {"scored", "rejected: malformed"}
    assert list(grafana.legends("Consumer lag").values()) == [0, 0]
    assert list(grafana.legends("Replicas in trouble").values()) == [0] * 6
    assert [memory > 10**7 for memory in grafana.legends("Memory").values()] == [True, True]


def test_a_thousand_classes_give_eight_lines_and_all_includes_any_name(server):
    grafana = Grafana(server, model="wide")
    worst = grafana.legends("Worst classes")
    assert len(worst) == 2 * 8 and worst[HOSTILE] == worst["c0"] == 0.5
    drift = grafana.legends("Drift ratio (w_a/w_t)")
    assert (len(drift), drift[HOSTILE], drift["c0"]) == (8, 0.5, 2)
    assert len(grafana.rows("Precision and recall, worst first")) == 2000
    assert grafana.legends("Alerts firing") == {"alerts": 0}


def test_choosing_a_class_narrows_the_panels(server):
    grafana = Grafana(server, class_="melon", group_country="se")
    assert grafana.legends("Worst metric") == {"melon precision 1 se": 167 / 185}
    assert grafana.rows("Firing alerts") == []
    cells = grafana.rows("Top confusions")
    assert len(cells) == 8 and all("melon" in (c["actual"], c["predicted"]) for c in cells)


def test_a_judges_view_stands_apart(server):
    grafana = Grafana(server, model="llm")
    rows = grafana.rows("The judge's view")
    assert [(r["metric"], r["judged"]) for r in rows] == [("precision", 0.75), ("recall", 1)]
    assert grafana.legends("The judge agrees")["with the model 1"] == 0.75
