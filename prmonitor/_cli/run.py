"""prmonitor run"""

import argparse
import asyncio
import logging

from prmonitor._config.schema import Http, StateSettings
from prmonitor._config.units import Address
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.logs import set_up_logging
from prmonitor._daemon.server import serve
from prmonitor._settings import load_config

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", metavar="FILE", help="without one, events come by HTTP")
    add_listen(parser)
    state = parser.add_mutually_exclusive_group()
    where = f"where counts and alerts are kept (default: {StateSettings().dir})"
    state.add_argument("--state-dir", metavar="DIR", help=where)
    state.add_argument("--no-state", action="store_true", help="keep nothing across restarts")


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
    daemon = Daemon(config, arguments.config, None if arguments.no_state else folder)
    asyncio.run(serve(daemon, address))
    return 0
