import json

from tests.support.core import T0
from tests.support.toys import WITH_TOYS


def test_a_new_source_accumulator_rule_and_notifier_are_configured_run_stored_and_exported(
    daemon, tmp_path
):
    lines = tmp_path / "lines"

    def write(second, id_, **fields):
        with lines.open("a") as file:
            print(json.dumps({"timestamp": T0 + second, "id": id_, **fields}), file=file)

    config = {"events": {"fields": {"latency": "took"}}, "join": {}, "toy": str(lines)}
    config |= {"alerts": {"slow": {"seconds": 10}}, "pager": str(page := tmp_path / "page")}
    monitor = daemon(config, state=True)
    write(0, "counted", prediction="a", label="a", took=4)
    write(10, "waits", prediction="a", took=4)
    write(10, "also counted", prediction="a", label="a", took=1)
    monitor.start(python=WITH_TOYS).scrape_at(2)
    assert not monitor.alerts()
    assert monitor.stop() == 0
    write(20, "waits", label="a")
    write(20, "new", prediction="a", label="a", took=2)
    [alert] = monitor.start(python=WITH_TOYS).wait_for(monitor.alerts)
    assert (alert["rule"], alert["message"]) == ("slow", "11 s")
    seen = monitor.scrape_when(lambda seen: seen.value("pages_total"))
    assert (seen.value("events_total"), seen.value("steps_seen", class_="a")) == (4, 3)
    assert (seen.value("latency_seconds", window="1h"), page.read_text()) == (11, "11 s")
