import pytest

from prmonitor._errors import InputError
from prmonitor._offline.references import load_references
from tests.support.core import make_config
from tests.support.files import save


def seeded(path, **config):
    return make_config({"alerts": {"drop": {"reference": str(path)}}, **config})


def test_counts_are_by_model_groups_and_class_summed_over_versions(tmp_path):
    rows = "m,1,fr,a,a\nm,2,fr,a,b\nm,2,jp,b,b\nn,1,fr,a,a\n"
    path = save(tmp_path, "model,version,country,label,prediction\n" + rows)
    france, japan = (("country", "fr"),), (("country", "jp"),)
    assert load_references(seeded(path, events={"group_by": ["country"]}))[str(path)] == {
        "m": {france: {"a": (1, 2, 1), "b": (1, 0, 0)}, japan: {"b": (1, 1, 1)}},
        "n": {france: {"a": (1, 1, 1)}},
    }


@pytest.mark.parametrize(
    "content", ["y_true,y_pred\nx,a\n", '{"feedback": {"truth": "x"}, "prediction": "a"}']
)
def test_a_reference_may_be_mapped_like_the_stream_or_plain(tmp_path, content):
    path = save(tmp_path, content, "reference")
    events = {"fields": {"label": "feedback.truth"}, "aliases": {"x": "a"}}
    config = seeded(path, events=events, join={"wait": "1h"})
    assert load_references(config) == {str(path): {"default": {(): {"a": (1, 1, 1)}}}}


def test_a_fault_names_the_key_and_the_file(tmp_path):
    with pytest.raises(InputError, match=r"alerts\.drop\.reference: cannot read .*absent\.csv"):
        load_references(seeded(tmp_path / "absent.csv"))


def test_rejected_rows_are_logged(tmp_path, caplog):
    load_references(seeded(save(tmp_path, "label,prediction\na,a\n,a\n")))
    assert "1 rejected, the first at line 3: no label" in caplog.text


def test_the_reading_that_was_used_is_logged(tmp_path, caplog):
    caplog.set_level("INFO")
    path = save(tmp_path, "y_true,y_pred\na,a\n")
    load_references(seeded(path, events={"fields": {"label": "feedback.truth"}}))
    assert "by the usual column names" in caplog.text
