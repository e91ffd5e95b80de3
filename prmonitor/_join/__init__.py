"""Pairs predictions with labels that arrive apart, and drops repeats."""
