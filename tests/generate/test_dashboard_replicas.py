"""Which replica the dashboard believes when they disagree."""

import json
from string import Template

import pytest
import yaml

from prmonitor._config.schema import Config
from prmonitor._generate.dashboard import dashboard_file
from tests.support.prometheus import run


@pytest.mark.parametrize(
    ("replicas", "shown"),
    [
        ([{"backlog": 1, "kafka_up": 1}, {"backlog": 0, "kafka_up": 1}], 2),
        ([{"backlog": 0, "kafka_up": 1}, {"backlog": 1, "kafka_up": 1}], 1),
        ([{"backlog": 0, "kafka_up": 0}, {"backlog": 0, "kafka_up": 1}], 2),
        ([{"backlog": 1, "kafka_up": 0}], 1),
        ([{"backlog": 0}], 1),
    ],
)
def test_figures_come_from_the_soundest_replica(tmp_path, replicas, shown):
    panels = {panel["title"]: panel for panel in json.loads(dashboard_file(Config()))["panels"]}
    expr = Template(panels["Labelled events"]["targets"][0]["expr"]).substitute(
        job="ml", model="fruit", version=".*", window="1h"
    )
    stored = []
    for number, gauges in enumerate(replicas, 1):
        target = f'job="ml",instance="{number}"'
        values = {f"{name}{{{target}}}": value for name, value in gauges.items()}
        values[f'window_actual{{{target},model="fruit",window="1h"}}'] = number
        stored += [{"series": f"prmonitor_{k}", "values": str(v)} for k, v in values.items()]
    check = {"expr": expr, "exp_samples": [{"labels": "{}", "value": shown}]}
    test = {"interval": "1m", "input_series": stored, "promql_expr_test": [check]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "test.yml")
