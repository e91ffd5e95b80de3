from prmonitor._cli.main import main


def passes_check(config, folder):
    """`prmonitor check` on a sample, so that it leaves the config's brokers alone."""
    sample = folder / "sample.jsonl"
    sample.write_text('{"prediction": "no", "label": "no"}\n')
    return main(["check", "-c", str(config), str(sample)]) == 0
