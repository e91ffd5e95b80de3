"""Snapshots as Prometheus text, JSON, tables and pages."""
