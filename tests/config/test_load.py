import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from msgspec import inspect

from prmonitor._alerts.rules.drop import DROP
from prmonitor._alerts.rules.floor import FLOOR
from prmonitor._config.load import section_keys
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import load_config, parse_config, settings
from tests.support.programs import ROOT

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("windws: [5m]", "unknown key windws; did you mean windows?"),
        ("kafka: {Brokers: [x]}", "unknown key kafka.Brokers; did you mean kafka.brokers?"),
        ("models: {m: {alerts: {flor: 1}}}", "did you mean models.m.alerts.floor?"),
        ("windows: [5]", "windows[0]: '5' is not a duration such as 30s, 5m, 1h or 7d"),
        ("windows: [1h, 60m]", "two of the `windows` have the same length"),
        ("windows: [0 events]", "at least 1s or 1 event"),
        ("alerts: {floor: {value: 70}}", "alerts.floor.value: Expected a number <= 1.0"),
        ("alerts: {floor: {value: 0.7, window: 2h}}", "2h, is not one of `windows` (5m, 1h, 24h)"),
        ("events: {group_by: [class]}", "cannot become the label 'class'"),
        ("http: {listen: 80}", "'80' is not HOST:PORT"),
        ("http: {token: '${PRMONITOR_UNSET}'}", "variable PRMONITOR_UNSET is not set"),
        ("windows: [5m]\nwindows: [1h]", "line 2: not valid YAML: the key 'windows' appears twice"),
        ("windows: !!python/name:os.system", "tags are not supported"),
        pytest.param(BOMB, "holds more than 500,000 values", id="aliases"),
        pytest.param("- " * 1000, "nested too deeply", id="nesting"),
    ],
)
def test_a_bad_config_names_its_fault(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        parse_config(text)


@pytest.mark.parametrize(
    "text",
    [
        "http:\n  token: hunter2: oops",
        "http: {token: *hunter2}",
        "http: {token: !hunter2 x}",
        "kafka: {sasl: {username: u, password: abc,hunter2}}",
        "alertmanager: {urls: ['http://bob:hunter2/x@host:9093']}",
        "alertmanager: {urls: ['http://bob:12/hunter2@host:9093']}",
        "alertmanager: {urls: ['http://bob:[hunter2]@host:9093']}",
    ],
)
def test_an_error_does_not_quote_a_secret(text):
    with pytest.raises(InputError) as raised:
        parse_config(text)
    assert "hunter2" not in str(raised.value)


def test_names_stay_as_typed():
    config = parse_config("classes: [007, no, 1.10]\nalerts: {floor: {classes: {007: 0.5}}}")
    assert (config.classes, FLOOR.of(config.alerts).of("007")) == (("007", "no", "1.10"), 0.5)


def test_values_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("FLOOR", "0.8")
    monkeypatch.setenv("TOKEN", "a: ${FLOOR} #b")
    config = parse_config("alerts:\n  floor:\n    value: ${FLOOR}\nhttp:\n  token: ${TOKEN}$${x}")
    assert (FLOOR.of(config.alerts).value, config.http.token) == (0.8, "a: ${FLOOR} #b${x}")


def test_a_model_overrides_only_what_it_names():
    config = parse_config(
        "alerts: {floor: {value: 0.7, window: 5m}, drop: off}\n"
        "models: {fruit: {alerts: {floor: {value: 0.9}}}}"
    )
    alerts = config.model("fruit").alerts
    assert (FLOOR.of(alerts).value, FLOOR.of(alerts).window.name, DROP.of(alerts)) == (
        0.9,
        "5m",
        None,
    )
    assert FLOOR.of(config.model("other").alerts).value == 0.7


def test_a_wait_longer_than_every_window_is_warned_of():
    assert "outlasts the longest window" in parse_config("join: {}\nwindows: [1h]").warnings()[0]
    config = parse_config("join: {}")
    assert [window.name for window in config.windows] == ["5m", "1h", "24h", "7d"]
    assert (config.warnings(), config.middle_window.name) == ([], "1h")
    assert not parse_config("join: {wait: 1h}").warnings()


def all_keys(shape):
    own = section_keys(shape.cls, settings()) if isinstance(shape, inspect.StructType) else {}
    inner = [*own.values(), *getattr(shape, "types", ())]
    inner += [getattr(shape, name) for name in ("item_type", "value_type") if hasattr(shape, name)]
    return set(own).union(*map(all_keys, inner))


KEYS = sorted(all_keys(inspect.type_info(Config)))


def test_every_key_is_documented_and_the_example_loads():
    docs = "".join(
        (ROOT / "docs" / page).read_text() for page in ("config.md", "events.md", "sql.md")
    )
    assert [key for key in KEYS if not re.search(rf"[`. {{]{key}[`.:]", docs)] == []
    assert load_config(ROOT / "config/prmonitor.yaml").topics[0].name == "predictions"


VALUES = st.recursive(
    st.sampled_from([None, True, False, "1h", "0s", "5 events", 0.5, -1, 10**30, "nan"])
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=8,
)
SECTIONS = st.dictionaries(st.sampled_from([*section_keys(Config, settings())]), VALUES, max_size=3)


@given(SECTIONS.map(yaml.safe_dump) | st.text("ab:-[]{}&*!|>?,'\"\n <%") | st.binary())
def test_any_text_gives_a_config_or_a_message(text):
    try:
        config = parse_config(text)
    except InputError as error:
        assert str(error)
    else:
        assert Pipeline(config).snapshot().models == {}
