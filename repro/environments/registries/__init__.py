"""What package indexes and conda channels hold."""
