#!/bin/sh
# Rewrites the generated files that are committed here. Helm can read only those in its chart.
set -eu
cd "$(dirname "$0")"
prmonitor generate rules > rules.yml
prmonitor generate dashboard > dashboard.json
prmonitor generate rules --job JOB > helm/prmonitor/files/rules.yml
cp dashboard.json helm/prmonitor/files/dashboard.json
