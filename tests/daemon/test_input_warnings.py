def test_misread_input_shows_in_the_api_a_gauge_and_once_in_the_log(daemon):
    quick = (
        "import sys, prmonitor._daemon.daemon as w; w._WARN_EVERY = 0.05\n"
        "from prmonitor._cli.main import main; sys.exit(main())"
    )
    monitor = daemon().start(python=("-c", quick))
    assert {sample.value for sample in monitor.scrape().select("input_warnings")} == {0}
    monitor.post([{"label": [0, 1, 0], "prediction": [0, 0, 1]}] * 50)
    monitor.scrape_when(lambda seen: seen.value("input_warnings", kind="one_hot"))
    [warning] = monitor.get("/api/v1/rejects")["warnings"]
    assert (warning["kind"], "argmax" in warning["message"]) == ("one_hot", True)
    monitor.wait_for(lambda: warning["message"] in monitor.log)
    monitor.post({"label": [0, 1, 0], "prediction": [0, 0, 1]})
    assert monitor.log.count("may be misread") == 1
