"""Drives the core over whole files."""
