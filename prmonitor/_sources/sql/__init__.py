"""The SQL source, and here its section of the config."""

import re

from prmonitor._config.events import Events
from prmonitor._config.schema import Config, Setting
from prmonitor._config.units import Duration, Text
from prmonitor._events.time import MINUTE, SECOND


class SqlTrouble(Exception):
    """The table cannot be read for now. The message says why, and holds no password."""


class Unsuitable(SqlTrouble):
    """The database answered, and what it holds does not fit the config."""


class Sql(Events, frozen=True, kw_only=True):
    updatable = True

    name: Text
    url: Text
    cursor: Text
    table: Text | None = None
    query: Text | None = None
    every: Duration = Duration(30 * SECOND)
    overlap: Text | None = None
    timeout: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.overlaps()
        if (self.table is None) == (self.query is None):
            raise ValueError("give `table` or `query`, and not both")
        if min(self.every, self.timeout) < 100:
            raise ValueError("every and timeout must be at least 100ms")

    def check(self, config: Config) -> None:
        super().check(config)
        if [source.name for source in SQL.of(config)].count(self.name) > 1:
            raise ValueError("two of the `sql` sources have the same name")

    def overlaps(self) -> tuple[int | None, int | None]:
        """Returns the overlap as a duration, or as a number in the cursor's units, or neither."""
        if self.overlap is None or re.fullmatch("[0-9]{1,18}", self.overlap):
            return None, None if self.overlap is None else int(self.overlap)
        return Duration.parse(self.overlap), None


SQL: Setting[tuple[Sql, ...]] = Setting("sql", tuple[Sql, ...], ())
