"""The script that a report's blocks make."""
