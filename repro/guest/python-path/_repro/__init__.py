"""What repro runs inside an environment. Every Python process of a trial loads this file, so it imports nothing."""
