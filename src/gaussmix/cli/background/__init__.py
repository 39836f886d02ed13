"""`gaussmix background`."""
