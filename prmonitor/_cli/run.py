"""`prmonitor run`: the daemon's flags, and the form of its log."""

import argparse
import asyncio
import json
import logging
import re
import sys

from prmonitor._config.schema import Http, Log, StateSettings
from prmonitor._config.units import Address
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.server import serve
from prmonitor._events.time import rfc3339
from prmonitor._settings import load_config

log = logging.getLogger(__name__)

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", metavar="FILE", help="without one, events come by HTTP")
    add_listen(parser)
    state = parser.add_mutually_exclusive_group()
    where = f"where counts and alerts are kept (default: {StateSettings().dir})"
    state.add_argument("--state-dir", metavar="DIR", help=where)
    state.add_argument("--no-state", action="store_true", help="keep nothing across restarts")
    parser.add_argument(
        "--notify",
        metavar="URL",
        action="append",
        default=[],
        help="also send incidents there: a Slack, Teams or other webhook, or any Apprise URL",
    )


def add_listen(parser: argparse.ArgumentParser) -> None:
    def address(text: str) -> Address:
        try:
            return Address.parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    default = f"default: {Http().listen}"
    parser.add_argument("--listen", metavar="HOST:PORT", type=address, help=default)


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    set_up_logging(config.log)
    for warning in config.warnings():
        log.warning("%s", warning)
    address = arguments.listen or Address.parse(config.http.listen)
    folder = arguments.state_dir or (config.state.dir if config.state else None)
    daemon = Daemon(
        config, arguments.config, None if arguments.no_state else folder, arguments.notify
    )
    asyncio.run(serve(daemon, address))
    return 0


def set_up_logging(settings: Log) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(settings.format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("prmonitor").setLevel(settings.level.upper())
    logging.raiseExceptions = False  # the log may share a full disk with the state


class _Formatter(logging.Formatter):
    """Text or JSON: one line a record, whatever the data in it holds."""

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
