"""Seeded traffic whose labels are sorted, clustered, late or selective.

Each function gives a config and the events. With `broken`, a class falls from the day `FALLS`.
"""

from functools import partial

import numpy as np

from prmonitor._events.batch import NO_CLASS, Batch, Segment
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND
from prmonitor._settings import parse_config

START = 20_458 * DAY  # a Monday
FALLS = {"sorted": 10, "visits": 10, "rarer": 3, "chargebacks": 75}


def events(time, label, prediction, **columns):
    time, zeros = START + time.astype(np.int64), np.zeros(len(time), np.int64)
    names = [str(number) for number in range(max(label.max(), prediction.max()) + 1)]
    return Batch(
        [Segment("m")],
        names,
        zeros,
        prediction,
        label,
        zeros + 1,
        time,
        zeros == 0,
        zeros,
        **columns,
    )


def halves(time, label, prediction, delay):
    """Predictions, and a label for each whose delay is finite."""
    got, none = np.flatnonzero(np.isfinite(delay)), np.full(len(time), NO_CLASS)
    ids = np.concatenate([np.arange(len(time)), got]).astype(str).astype(object)
    zeros = np.zeros(len(ids), np.int64)
    batch = events(
        np.concatenate([time, (time + delay)[got]]),
        np.concatenate([none, label[got]]),
        np.concatenate([prediction, none[got]]),
        id=ids,
        deleted=zeros > 0,
        record_time=zeros,
        offset=zeros,
    )
    return batch.take(batch.time <= START + time.max())


def predict(random, label, wrong, classes=6, to_next=False):
    shift = 1 if to_next else random.integers(1, classes, len(label))
    return (label + shift * (random.random(len(label)) < wrong)) % classes


def sorted_batches(
    random,
    days=30,
    broken=False,
    by="label",
    size=1000,
    gap=SECOND,
    to_next=False,
    wrong=0.08,
    falls=FALLS["sorted"],
):
    day, label = np.arange(days).repeat(size), random.integers(6, size=days * size)
    fallen = broken & (label == 2) & (day >= falls)
    prediction = predict(random, label, np.where(fallen, 0.45, wrong), to_next=to_next)
    order = np.lexsort((label if by == "label" else prediction, day))
    time = day * DAY + HOUR + np.tile(np.arange(size), days) * gap
    return "", events(time, label[order], prediction[order])


def visits(random, days=30, broken=False, a_day=300, mixed=False, length=8, gap=20 * SECOND):
    sizes = random.geometric(1 / length, days * a_day)
    visit = np.arange(len(sizes)).repeat(sizes)
    waited = random.exponential(gap, len(visit)).cumsum()
    time = (
        random.uniform(0, days * DAY, len(sizes))[visit]
        + waited
        - waited[sizes.cumsum() - sizes][visit]
    )
    label = random.integers(6, size=len(visit))
    label = label if mixed else label[sizes.cumsum() - 1][visit]
    wrong = np.where(random.random(len(sizes)) < 0.1, 0.5, 0.03)[visit]
    wrong += 0.35 * (broken & (label == 2) & (time >= FALLS["visits"] * DAY))
    return "", events(time, label, predict(random, label, wrong))


def changing_mix(
    random, days=30, broken=False, when=lambda t: t // DAY % 7 >= 5, shares=(0.12, 0.04), a_day=7200
):
    time = np.sort(random.uniform(0, days * DAY, days * a_day))
    rare = random.random(len(time)) < np.where(when(time), shares[1], shares[0])
    label = np.where(rare, 2, random.integers(2, size=len(time)))
    return "", events(
        time, label, predict(random, label, np.where(broken & rare & when(time), 0.3, 0.06), 3)
    )


rarer = partial(changing_mix, when=lambda t: t >= FALLS["rarer"] * DAY, shares=(0.3, 0.06))


def payments(random, days, a_day, fraud, recall, false_positives):
    """Class 1 is fraud."""
    time = np.sort(random.uniform(0, days * DAY, days * a_day))
    label = (random.random(len(time)) < fraud).astype(np.int64)
    flagged = random.random(len(time)) < np.where(label, recall(time), false_positives)
    return time, label, flagged.astype(np.int64)


def chargebacks(
    random, days=120, broken=False, a_day=3000, fraud=0.005, falls=FALLS["chargebacks"]
):
    def recall(time):
        return np.where(broken & (time >= falls * DAY), 0.42, 0.8)

    time, label, flagged = payments(random, days, a_day, fraud, recall, 0.002)
    reviewed, size = (flagged == 1) | (random.random(len(time)) < 0.01), len(time)
    late = np.where(label, random.uniform(3 * DAY, 25 * DAY, size), np.inf)
    delay = np.where(reviewed, random.uniform(0, 4 * HOUR, size), late)
    return "join: {wait: 30d, default_label: '0'}", halves(time, label, flagged, delay)


def complaints(random, days=30):
    time, label, flagged = payments(random, days, 3600, 0.05, lambda _: 0.8, 0.02)
    delay = np.where(label, random.uniform(0, DAY, len(time)), np.inf)
    return "join: {wait: 2d, default_label: '0'}", halves(time, label, flagged, delay)


def audit(random, days=30, rates=(0.01, 0.05), a_day=33_000, fraud=0.005):
    time, label, flagged = payments(random, days, a_day, fraud, lambda _: 0.7, 0.002)
    audited = random.random(len(time)) < np.where(time < days * DAY / 2, *rates)
    delay = np.where((flagged == 1) | audited, random.uniform(0, 4 * HOUR, len(time)), np.inf)
    return "join: {wait: 30d}", halves(time, label, flagged, delay)


def routing(random, days=30, delays=(HOUR, DAY), spread=0.5):
    """`delays` are those of errors, and of the rest."""
    time, shares = np.sort(random.uniform(0, days * DAY, days * 4000)), 1 / np.arange(5, 65)
    label = random.choice(60, len(time), p=shares / shares.sum())
    prediction = predict(random, label, random.uniform(0.1, 0.3, 60)[label], 60)
    delay = np.where(label != prediction, *delays) * random.lognormal(0, spread, len(time))
    return "join: {}", halves(time, label, prediction, delay)


# The rules were tuned on these, with other seeds.
HEALTHY = {
    "sorted by true class": sorted_batches,
    "sorted by prediction": partial(sorted_batches, by="prediction"),
    "sorted by true class, errors to the next": partial(sorted_batches, to_next=True),
    "20,000 sorted by prediction, errors to the next": partial(
        sorted_batches, by="prediction", size=20_000, to_next=True
    ),
    "sorted, each class in its own hours": partial(sorted_batches, gap=80 * SECOND),
    "visits": visits,
    "visits of mixed classes": partial(visits, mixed=True),
    "10,000 visits a day": partial(visits, a_day=10_000),
    "long visits, of 30 events a minute apart": partial(visits, a_day=100, length=30, gap=MINUTE),
    "weekends": changing_mix,
    "chargebacks": chargebacks,
    "complaints": complaints,
    "an audit that steps from 1% to 5%": audit,
    "routing, errors labelled first": routing,
}
# And never on these.
UNSEEN = {
    "sorted by prediction, 100 a second": partial(
        sorted_batches, by="prediction", size=5000, gap=10
    ),
    "slow visits, of 15 events ten minutes apart": partial(
        visits, a_day=200, length=15, gap=10 * MINUTE
    ),
    "a class that is five times rarer at night": partial(
        changing_mix, when=lambda t: t % DAY < 8 * HOUR, shares=(0.25, 0.05)
    ),
    "an audit that steps from 20% to 2%": partial(
        audit, rates=(0.2, 0.02), a_day=10_000, fraud=0.02
    ),
    "routing, errors labelled three days late": partial(routing, delays=(3 * DAY, MINUTE)),
}


def load(traffic, seed, settings="", **shape):
    config, batch = traffic(np.random.default_rng(seed), **shape)
    return batch, parse_config(f"{config}\n{settings}")
