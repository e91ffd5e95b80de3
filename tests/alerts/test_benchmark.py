"""A quick, seeded part of the detection and diagnosis benchmarks."""

import copy

import numpy as np
import pytest

from benchmarks import bench_diagnosis, simulation
from benchmarks.bench_detection import RANKS, TARGETS

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def warm():
    return simulation.warmed_up(21, days=1.1)


@pytest.mark.parametrize("recall", [0.6, 0.2])
def test_falls_are_caught_within_the_targets(warm, recall):
    for rank, target in zip(RANKS, TARGETS[recall], strict=True):
        assert np.median(simulation.delays(warm, rank, recall)) <= target


def test_an_alert_holds_while_stuck_and_resolves_on_recovery(warm):
    runs = copy.deepcopy(warm)
    assert all(run.events_until(5, 0.6) < np.inf for run in runs)
    assert all(run.events_until(5, 0.6, days=0.1) == np.inf for run in runs)
    assert np.median([run.events_until(5, 0.9) for run in runs]) <= 300


def test_twenty_first_days_of_a_daily_swing_raise_no_false_alarm(warm):
    assert not any(run.alerts() for run in warm)


def test_a_class_with_40_labels_a_night_is_caught_within_four():
    assert np.median([simulation.nights_until_alert(seed) for seed in range(21)]) <= 4


@pytest.mark.parametrize(("cause", "target"), bench_diagnosis.TARGETS.items())
def test_the_diagnosis_names_a_single_cause(cause, target):
    assert bench_diagnosis.share_right(cause, 400) >= target


@pytest.mark.parametrize("run", [1, 6, 10])
def test_a_fall_whose_onset_is_guessed_too_early_pages_once(run):
    stuck = simulation.Run(20, [2, run]).go_on(2)
    assert stuck.events_until(5, 0.6) < np.inf == stuck.events_until(5, 0.6, days=0.3)
