"""`gaussmix sample`."""
