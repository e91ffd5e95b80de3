"""Time, which is epoch milliseconds everywhere."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EARLIEST_TIME, LATEST_TIME = -62_135_596_800_000, 253_402_214_400_000  # the years 1 and 9999
NEVER = -(2**55)  # before any event


def epoch_ms(moment: datetime) -> int:
    return (moment - EPOCH) // timedelta(milliseconds=1)


@lru_cache(maxsize=4096)  # each poll of the page spells every alert's times again
def rfc3339(time: int) -> str:
    moment = EPOCH + timedelta(milliseconds=min(max(time, EARLIEST_TIME), LATEST_TIME))
    text = moment.isoformat(timespec="milliseconds" if time % SECOND else "seconds")
    return text.replace("+00:00", "Z")
