"""Reads events from files and from tables in memory. Start at `inputs`.

A reader for each format makes a file's `Content`. A `ReadPlan` says which column or key holds each
field, and `events` applies the one to the other.
"""
