"""PromQL about what the dashboard's variables choose."""

from typing import NamedTuple

from prmonitor._generate.promql import selector
from prmonitor._views.exposition import PREFIX

JOB, MODEL = 'job="$job"', 'model="$model"'
WINDOW, CLASS = 'window="$window"', 'class=~"$class"'
LINES = 8  # however many classes there are


class View(NamedTuple):
    """Queries about the chosen model."""

    segment: list[str]  # the labels that split its counts
    hit_rate: str  # what hits over labels is called

    def everywhere(self, name: str, *matchers: str) -> str:
        chosen = (f'{label}=~"${variable_name(label)}"' for label in self.segment)
        return selector(PREFIX + name, JOB, MODEL, *chosen, *matchers)

    def series(self, name: str, *matchers: str, at: str = "") -> str:
        return one_replica(self.everywhere(name, *matchers), at)

    def by(self, *more: str) -> str:
        return f"by ({', '.join([*self.segment, *more])})"

    def per_class(self, name: str, *matchers: str, at: str = "") -> str:
        return f"min {self.by('class')} ({self.series(name, *matchers, CLASS, at=at)})"

    def per_metric(self, combine: str, precision: str, recall: str, *matchers: str) -> str:
        tagged = (
            f"label_replace({self.series(name, WINDOW, CLASS, *matchers)}, "
            f'"metric", "{metric}", "", "")'
            for metric, name in (("precision", precision), ("recall", recall))
        )
        return f"{combine} {self.by('class', 'metric')} ({' or '.join(tagged)})"

    def accuracy(self, by: str) -> str:
        right, events = (self.series(f"window_{n}", WINDOW) for n in ("true_positives", "actual"))
        return f"sum {by} ({right}) / (sum {by} ({events}) > 0)"

    def legend(self, *first: str) -> str:
        return " ".join(f"{{{{{label}}}}}" for label in [*first, *self.segment])


def one_replica(series: str, at: str = "") -> str:
    """Replicas are full copies, so a sum would double. Reads one that is caught up, if any is."""
    backlog, kafka = (selector(PREFIX + name, JOB) + at for name in ("backlog", "kafka_up"))
    return f"{series}{at} and on (instance) bottomk(1, {backlog} - {kafka} or {backlog})"


def variable_name(label: str) -> str:
    """A `group_by` field may be called `datasource`."""
    return label if label == "version" else f"group_{label}"
