"""The log, as text or JSON: one line a record, whatever the data in it holds."""

import json
import logging
import re
import sys

from prmonitor._config.schema import Log
from prmonitor._events.time import rfc3339

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level = rfc3339(int(record.created) * 1000), record.levelname.lower()
        message = record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            extra = {"alert": getattr(record, "alert", None), "traceback": trace}
            line = {"time": time, "level": level, "message": message}
            return json.dumps(line | {name: value for name, value in extra.items() if value})
        message = _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], message)
        return f"{time} {level:<7} {message}" + (f"\n{trace}" if trace else "")


def set_up_logging(settings: Log) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(settings.format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("prmonitor").setLevel(settings.level.upper())
    logging.raiseExceptions = False  # the log may share a full disk with the state
