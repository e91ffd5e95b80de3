"""How long a model's events may pause, going by the pauses that they have made before."""

from msgspec import Struct

from prmonitor._events.time import DAY, HOUR, MINUTE

SHORTEST = 15 * MINUTE  # silence that can be too long
_WEEK, _HOURS = 7 * DAY, 168
_FIRST_DAY = 26 * HOUR  # what is allowed until a night has been seen
_HALF_LIFE = 8 * _WEEK
# In every time zone. Epoch weeks begin on a Thursday, so this is Friday noon to Monday noon.
_WEEKEND = 36 * HOUR, 108 * HOUR


class Rhythm(Struct):
    """Its times are those of arrival, since a nightly job may bring a whole day's events."""

    first: int = 0
    last: int = 0
    arrivals: int = 0
    gaps: dict[int, tuple[int, int]] = {}  # by hour of the week: the longest across it, and its end
    accepted: bool = False  # whether the present silence is normal, however long it lasts

    def hear(self, now: int) -> None:
        """A silence that was too long teaches only as much as was allowed."""
        if self.first and (gap := now - self.last) > MINUTE:
            taught = self.allowed(now) if self.is_overdue(now) else gap
            for hour in range(max(self.last, now - _WEEK) // HOUR, now // HOUR + 1):
                if taught >= self._gap(hour % _HOURS, now):
                    self.gaps[hour % _HOURS] = taught, now
        self.arrivals += now > self.last
        self.first, self.last, self.accepted = self.first or now, max(self.last, now), False

    @property
    def learns_until(self) -> int:
        return self.first + _WEEK

    def is_overdue(self, now: int) -> bool:
        silence = now - self.last
        if self.last < self.learns_until:  # it may yet turn out to rest at weekends
            silence -= _weekends(now) - _weekends(self.last)
        return silence > SHORTEST and not self.accepted and silence > self.allowed(now)

    def allowed(self, now: int) -> int:
        """Twice its longest gap, or less at a time of the week at which it has always been busy."""
        longest = max((self._gap(hour, now) for hour in self.gaps), default=0)
        allowed = max((2 + 10 / max(self.arrivals, 1)) * longest, SHORTEST)
        if self.last < self.first + DAY:
            allowed = max(allowed, _FIRST_DAY)
        if self.last >= self.learns_until:
            near = max(self._gap((now // HOUR + apart) % _HOURS, now) for apart in range(-2, 3))
            allowed = min(allowed, max(6 * near, HOUR))
        return int(allowed)

    def _gap(self, hour: int, now: int) -> float:
        gap, end = self.gaps.get(hour, (0, now))
        return float(gap * 0.5 ** ((now - end) / _HALF_LIFE))


def _weekends(time: int) -> int:
    """How much of the time up to then has been weekend."""
    (weeks, rest), (start, end) = divmod(time, _WEEK), _WEEKEND
    return weeks * (end - start) + min(max(rest, start), end) - start
