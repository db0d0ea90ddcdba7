"""From an environment's pins to its lock."""
