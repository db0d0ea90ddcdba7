"""Reading a table of benchmark results: its file, then its columns, then the change of each row."""
