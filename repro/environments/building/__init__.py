"""From a lock to a folder or an image that trials run in."""
