"""The reporter's machine and packages."""
