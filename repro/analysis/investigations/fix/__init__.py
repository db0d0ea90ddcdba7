"""Whether a side cures a claim."""
