"""`gaussmix segment`."""
