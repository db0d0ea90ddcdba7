"""What a report says goes wrong, and on which versions."""
