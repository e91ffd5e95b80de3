"""The fields of an event."""

from typing import Literal, NamedTuple


class Field(NamedTuple):
    """One of the last three kinds is read only when mapped, and goes to `Batch.extra`."""

    name: str
    kind: Literal["class", "name", "id", "time", "count", "switch", "number", "positive", "text"]
    flag: str | None = None
    usual: str = ""  # further names under which a file's column is found
    rare: str = ""  # and those that are tried only if none of the others is there

    @property
    def extra(self) -> bool:
        return self.kind in ("number", "positive", "text")


_LABEL = "y_true actual truth ground_truth target gold labels true_label true_class actual_label"
_PREDICTION = "y_pred predicted pred y_hat predictions predicted_label predicted_class pred_label"
_RARE_LABEL = "true obs observed gold_label"
_RARE_PREDICTION = ".pred_class pred_class predict prediction_label prediction_class"
JUDGE = "judge"  # in `Batch.extra`, the names of classes
FIELDS = [
    Field("id", "id", "--id", "request_id event_id prediction_id"),
    Field("timestamp", "time", "--timestamp", "time datetime date event_time ts created_at"),
    Field("model", "name", "--model", "model_name"),
    Field("version", "name", "--model-version", "model_version"),
    Field("prediction", "class", "--prediction", _PREDICTION, _RARE_PREDICTION),
    Field("label", "class", "--label", f"{_LABEL} actual_class", _RARE_LABEL),
    Field("count", "count", "--count"),
    Field("deleted", "switch"),
    Field("score", "number", "--score"),
    Field("weight", "positive", "--weight"),
    Field(JUDGE, "text", "--judge"),
]
PLAIN_FIELDS = tuple(field.name for field in FIELDS if not field.extra)
CLASS_FIELDS = ("label", "prediction")
ATTRIBUTE = "attribute/"  # and its name, in `Batch.extra`
EXAMPLE_ID = "example_id"  # there too
JUDGED_SEGMENT = "judged_segment"  # likewise: each row's, since an empty prediction has no series


def numeric() -> set[str]:
    return {field.name for field in FIELDS if field.kind in ("number", "positive")}


def flags() -> dict[str, str]:
    return {field.name: field.flag for field in FIELDS if field.flag}
