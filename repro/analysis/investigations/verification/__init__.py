"""The verdict on a pasted report."""
