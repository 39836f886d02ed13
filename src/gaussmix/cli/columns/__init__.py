"""`gaussmix columns`."""
