"""Comparing two sides by a test suite."""
