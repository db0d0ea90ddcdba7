"""Stated claims, and their causes."""
