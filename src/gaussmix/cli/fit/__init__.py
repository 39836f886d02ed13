"""`gaussmix fit`."""
