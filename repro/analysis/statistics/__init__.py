"""Intervals and sequential tests. docs/statistics.md has the methods."""
