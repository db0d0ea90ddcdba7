"""Which of the packages that differ between two environments brought a regression."""
