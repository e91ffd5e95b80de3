"""A quick, seeded part of the detection and diagnosis benchmarks."""

import copy

import numpy as np
import pytest

from benchmarks import bench_diagnosis, simulation
from benchmarks.bench_detection import RANKS, TARGETS
from prmonitor._config.schema import Config
from prmonitor._events.batch import Batch
from prmonitor._events.segment import Segment
from prmonitor._offline.replay import backtest


@pytest.fixture(scope="module")
def warm():
    return simulation.warmed_up(41, days=1.1)


@pytest.mark.parametrize("recall", [0.6, 0.2])
def test_falls_are_caught_within_the_targets(warm, recall):
    for rank, target in zip(RANKS, TARGETS[recall], strict=True):
        assert np.median(simulation.events_until(*copy.deepcopy(warm), rank, recall)) <= target


def test_an_alert_holds_while_stuck_and_resolves_on_recovery(warm):
    runs = copy.deepcopy(warm)
    simulation.events_until(*runs, 5, 0.6, share=1)
    assert np.isinf(simulation.events_until(*runs, 5, 0.6, firing=False, days=0.1)).all()
    assert np.median(simulation.events_until(*runs, 5, 0.9, firing=False)) <= 300


def test_thirty_first_days_raise_at_most_one_false_alarm():
    assert simulation.false_alarms(runs=30, classes=20, days=1) <= 1


def test_a_class_with_40_labels_a_night_is_caught_within_four():
    assert np.median(simulation.nights_until_alert(41)) <= 4


def test_the_simulated_detector_is_the_products():
    traffic, detectors = simulation.Traffic(1), simulation.Detectors(1, 20)
    twin, parts, started = copy.deepcopy(traffic), [], []
    for recall in (0.9, 0.3):
        traffic.recall[4] = twin.recall[4] = recall
        for trials, errors in traffic.counts(400):
            detectors.judge(trials, errors)
            started += [detectors.now] * int(detectors.firing[simulation.RECALL, 0, 4])
        first = twin.step
        step, *rest = twin.events(400)
        parts.append([(first + step) * simulation.STEP, *rest])
    time, zeros, label, prediction, count = np.concatenate(parts, axis=1)
    names = [str(rank) for rank in range(1, 21)]
    events = Batch([Segment("m")], names, zeros, prediction, label, count, time, zeros == 0, zeros)
    alerts = backtest(events, Config()).alerts
    assert [a.started_at for a in alerts if a.identity[2:] == ("5", "recall")] == started[:1]


@pytest.mark.parametrize(("cause", "target"), bench_diagnosis.TARGETS.items())
def test_the_diagnosis_names_a_single_cause(cause, target):
    assert bench_diagnosis.share_right(cause, 400) >= target
