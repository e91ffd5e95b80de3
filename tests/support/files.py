"""`report` and `backtest`, run in this process on files that a test writes."""

import contextlib
import csv
import io
import json
from dataclasses import dataclass

import yaml

from prmonitor._cli.main import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out)

    @property
    def error(self):
        assert (self.status, self.out) == (2, ""), self
        return self.err

    @property
    def counts(self):
        """Of the one model, by class: true positives, predicted and actual."""
        [model] = self.json["models"]
        return {
            row["class"]: (row["true_positives"], row["predicted"], row["actual"])
            for row in model["classes"]
        }

    @property
    def rejects(self):
        return [(reject["line"], reject["reason"]) for reject in self.json["rejects"]]


def command(*words, encoding="utf-8"):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main([str(word) for word in words])
        except SystemExit as exit_:
            status = exit_.code
    out.flush()
    return Result(status, out.buffer.getvalue().decode(encoding), err.getvalue())


def report(*words):
    return command("report", "--format", "json", *words)


def backtest(*words):
    return command("backtest", "--format", "json", *words)


def save(folder, content, name="events.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def configured(folder, config):
    return "-c", save(folder, yaml.safe_dump(config), "config.yaml")


def as_jsonl(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def as_csv(events, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(events[0]), **dialect)
    writer.writeheader()
    writer.writerows(events)
    return text.getvalue()
