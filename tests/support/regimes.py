"""Seeded payments under each way of labelling in docs/scores.md, with the figures that are true."""

import csv
from typing import NamedTuple

import numpy as np

from tests.support.core import T0

DAY = 86_400
REGIMES = ("all", "audit", "flagged", "late", "none", "chargebacks", "sample")


class Payments(NamedTuple):
    time: np.ndarray
    fraud: np.ndarray
    score: np.ndarray
    amount: np.ndarray
    region: np.ndarray

    @classmethod
    def drawn(cls, random, size, days=12, share=0.05, skill=0.8, regions=("eu",)):
        """`skill` is the mean logit of a fraud's score: one for all, or one for each region."""
        fraud, region = random.random(size) < share, random.integers(len(regions), size=size)
        logit = random.normal(np.where(fraud, np.resize(skill, len(regions))[region], -3.5), 1.5)
        amount = random.lognormal(np.where(fraud, 4.5, 3.5), 0.8).round(2)
        time = T0 + np.sort(random.integers(days * DAY, size=size))
        return cls(
            time, fraud, (1 / (1 + np.exp(-logit))).round(4), amount, np.array(regions)[region]
        )

    def take(self, rows):
        return Payments(*(column[rows] for column in self))

    def truth(self, weighted=False, threshold=0.5):
        """By class and metric."""
        weight, found = self.amount if weighted else np.ones(len(self.time)), {}
        flagged = self.score >= threshold
        for name, predicted, actual in (
            ("fraud", flagged, self.fraud),
            ("fine", ~flagged, ~self.fraud),
        ):
            hits = weight[predicted & actual].sum()
            found[name, "precision"] = hits / weight[predicted].sum()
            found[name, "recall"] = hits / weight[actual].sum()
        return found

    def rows(self):
        """Each with its label."""
        columns = (column.tolist() for column in self)
        return [
            {
                "id": at,
                "timestamp": time,
                "prediction": score,
                "label": "fraud" if fraud else "fine",
            }
            | {"amount": amount, "region": region}
            for at, (time, fraud, score, amount, region) in enumerate(zip(*columns, strict=True))
        ]


def labelled(payments, regime, random, weighted=False):
    """The config, and the events in order of time. `none` needs a reference besides."""
    events = {"threshold": 0.5, "class_names": ["fine", "fraud"], "group_by": ["region"]}
    events["fields"] = {"weight": "amount"} if weighted or regime == "sample" else {}
    config = {"events": events, "windows": ["60d"], "alerts": {"step": "1h"}}
    rows, flagged = payments.rows(), payments.score >= 0.5
    reviewed = flagged | (random.random(len(rows)) < 0.1)
    if regime == "sample":
        for row, kept in zip(rows, flagged, strict=True):
            row["amount"] = (row["amount"] if weighted else 1) * (1 if kept else 10)
        return config, [row for row, kept in zip(rows, reviewed, strict=True) if kept]
    delays = {
        "all": 0,
        "audit": np.where(reviewed, 0, np.inf),
        "flagged": np.where(flagged, 0, np.inf),
        "late": 3 * DAY,
        "none": np.inf,
        "chargebacks": np.where(flagged, 0, np.where(payments.fraud, 3 * DAY, np.inf)),
    }
    later = []
    for row, delay in zip(rows, np.broadcast_to(delays[regime], len(rows)).tolist(), strict=True):
        if delay:
            label, time = row.pop("label"), row["timestamp"] + delay
            if time <= payments.time[-1]:
                later.append({"id": row["id"], "timestamp": int(time), "label": label})
    if regime in ("late", "chargebacks"):
        config["join"] = {"wait": "4d"} | ({} if regime == "late" else {"default_label": "fine"})
    else:
        config["unlabelled"] = "keep"
    return config, sorted(rows + later, key=lambda row: row["timestamp"])


def written(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path
