import signal

from tests.support.examples import five_fruits


def test_sighup_takes_new_alert_settings_and_keeps_the_old_ones_over_bad_ones(daemon):
    monitor = daemon().start()
    monitor.post(five_fruits(model="bad\nname\x1b"))

    def reload(config, successful):
        monitor.configure(config)
        monitor.process.send_signal(signal.SIGHUP)
        monitor.scrape_when(lambda seen: seen.value("config_last_reload_successful") == successful)

    reload({"alerts": {"floor": 0.7}}, 1)
    [alert] = monitor.wait_for(monitor.alerts)
    assert "bad\\nname\\x1b: recall of apple" in monitor.log

    reload({"alerts": {"flor": 0.1}}, 0)
    assert "did you mean alerts.floor?" in monitor.log
    assert monitor.alerts() == [alert]

    reload({"alerts": {"floor": 0.4}, "windows": ["1m"]}, 1)
    assert monitor.alerts() == []
    assert monitor.get("/api/v1/alerts")["resolved"][0]["started_at"] == alert["started_at"]
    monitor.wait_for(lambda: "changes to windows take effect only after a restart" in monitor.log)

    reload({"alerts": {"floor": {"value": 0.7, "window": "1m"}}, "windows": ["1m"]}, 0)
