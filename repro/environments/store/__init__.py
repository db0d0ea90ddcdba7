"""The cache on disk, downloads, and the processes and container engine that fill it."""
