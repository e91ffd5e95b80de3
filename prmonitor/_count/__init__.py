"""Counts, windows and the metrics derived from them. No I/O; time is an argument."""
