"""`prmonitor generate`: Prometheus rules or a Grafana dashboard, on standard output."""

import argparse
import sys

from prmonitor._generate.dashboard import dashboard_file
from prmonitor._generate.rules import rule_file
from prmonitor._settings import load_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    rules = kinds.add_parser("rules", help="alerting rules for Prometheus")
    dashboard = kinds.add_parser("dashboard", help="a dashboard for Grafana")
    for kind in (rules, dashboard):
        kind.add_argument("-c", "--config", metavar="FILE", help="the daemon's config")
    rules.add_argument(
        "--job", metavar="NAME", help="watch only this scrape job (default: any prmonitor)"
    )


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    rules = arguments.kind == "rules"
    sys.stdout.write(rule_file(config, arguments.job) if rules else dashboard_file(config))
    return 0
