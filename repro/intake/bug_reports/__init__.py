"""Read a bug report, as its author pasted it."""
