"""Prometheus rules and a Grafana dashboard, made from the config."""
