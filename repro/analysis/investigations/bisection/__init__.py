"""Which version brought a change."""
