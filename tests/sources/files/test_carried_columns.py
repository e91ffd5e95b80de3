"""Scores, weights and attributes, from every format and from a reference."""

from argparse import ArgumentParser

import pandas as pd
import pytest

from prmonitor._cli import files
from prmonitor._config.schema import Extras
from prmonitor._events.columns import values_of
from prmonitor._offline import commands
from prmonitor._offline.references import read_reference
from prmonitor._offline.request import BacktestRequest
from tests.support.files import as_csv, as_jsonl, report, save

ROWS = [
    {"y": "spam", "p (spam)": 0.9, "w": 2, "user's language": "pt"},
    {"y": "ham", "p (spam)": 0.25, "w": 0.5, "user's language": "en"},
]
FLAGS = ["--label", "y", "--score", "p (spam)", "--weight", "w", "--threshold", "0.5"]
FLAGS += ["--class-names", "ham,spam", "--attribute", "user's language"]
SAVERS = {
    "csv": lambda path: path.write_text(as_csv(ROWS)),
    "decimal commas": lambda path: path.write_text(
        as_csv(ROWS, delimiter=";").replace("0.5", "0,5")
    ),
    "jsonl": lambda path: path.write_text(as_jsonl(ROWS)),
    "parquet": lambda path: pd.DataFrame(ROWS).to_parquet(path),
}


def opened(*words):
    files.add_arguments(parser := ArgumentParser())
    request = files._request(BacktestRequest, parser.parse_args(map(str, words)))
    return commands.opened(request, timed=False, examples=request.examples)


@pytest.mark.parametrize("how", SAVERS)
def test_flags_name_the_carried_columns(tmp_path, how):
    SAVERS[how](path := tmp_path / "events")
    with opened(path, *FLAGS) as inputs:
        [batch] = inputs.batches()
    assert {name: values_of(column) for name, column in batch.extra.items()} == {
        "score": [0.9, 0.25],
        "score_of": ["spam", "spam"],
        "weight": [2, 0.5],
        "attribute/user's language": ["pt", "en"],
    }
    assert batch.predicted.tolist() == batch.actual.tolist()
    assert inputs.config.extras == Extras(True, True, True, ("user's language",), False)


def test_a_column_that_is_named_must_be_there(tmp_path):
    path = save(tmp_path, "label,prediction\na,a\n")
    assert "no column 'p' for the score" in report(path, "--score", "p").error


def test_flags_apply_to_the_reference_which_may_lack_the_extras(tmp_path):
    reference = save(tmp_path, "y,p (spam)\nham,0.75\n", "reference.csv")
    with opened(save(tmp_path, as_csv(ROWS)), *FLAGS, "--reference", reference) as inputs:
        [batch], _ = read_reference(str(reference), inputs.config, inputs.options)
    assert (batch.classes[batch.predicted[0]], batch.extra["score"][0]) == ("spam", 0.75)
