"""A report's sentences, code and output."""
