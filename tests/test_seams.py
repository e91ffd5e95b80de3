import json

from tests.support.core import T0
from tests.support.toys import WITH_TOYS


def test_a_new_source_measure_and_rule_are_counted_judged_stored_and_restored(daemon, tmp_path):
    lines = tmp_path / "lines"

    def write(second, id_, **fields):
        with lines.open("a") as file:
            print(json.dumps({"timestamp": T0 + second, "id": id_, **fields}), file=file)

    monitor = daemon(
        {"events": {"fields": {"latency": "took"}}, "join": {}, "toy": str(lines)}, state=True
    )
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
    seen = monitor.scrape()
    assert (seen.value("events_total"), seen.value("steps_judged", class_="a")) == (4, 3)
