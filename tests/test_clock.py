from prmonitor import _clock
from prmonitor._clock import Throttle


def test_a_throttle_is_due_once_in_its_time_for_each_key(monkeypatch):
    throttle, now = Throttle(60), 0
    monkeypatch.setattr(_clock.time, "monotonic", lambda: now)
    assert [throttle.due(), throttle.due(), throttle.due("other")] == [True, False, True]
    now = 59
    assert not throttle.due()
    now = 60
    assert [throttle.due(), throttle.due(), throttle.due("other")] == [True, False, True]
    throttle.reset()
    assert [throttle.due(), throttle.due("other")] == [True, False]
