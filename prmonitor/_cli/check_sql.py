"""The part of `prmonitor check` that shows how the first rows of each SQL source are read."""

import sys

import numpy as np
from rich.text import Text

from prmonitor._clock import wall_time
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._sources.sql.cursor import SqlTrouble, Unsuitable, step_back
from prmonitor._sources.sql.source import SqlSource
from prmonitor._views.sample import Part, SampleTotals, explain, line, warning
from prmonitor._views.terminal import show

_ROWS = 5


def check_sql(config: Config) -> None:
    """A config is often checked far from its database, so its absence is no error."""
    for source in SqlSource.configured(config):
        name = source.settings.name
        show([Text(), line(f"The first rows of sql {name}:", "bold")], sys.stdout)
        try:
            with source.table.connected():
                _show_rows(source)
        except Unsuitable as fault:
            raise InputError(f"sql {name}: {fault}") from None
        except SqlTrouble as trouble:
            show([warning(f"no rows were read: {trouble}")], sys.stdout)


def _show_rows(source: SqlSource) -> None:
    settings, now = source.settings, wall_time()
    cursors, rows = source.table.first_rows(source.usable_columns(), _ROWS)
    for cursor in cursors:
        step_back(cursor, settings, now)
    for field, column in source.missing(source.table.columns()).items():
        if field in settings.fields or field in settings.group_by:
            show([warning(f"there is no column {column}, for the field {field}")], sys.stdout)
    decoded = source.decoder.decode(source.messages(cursors, rows), now)
    part = Part("row", np.arange(1, len(rows) + 1), *decoded)
    show(explain([part], settings, SampleTotals()), sys.stdout)
