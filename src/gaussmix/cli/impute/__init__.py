"""`gaussmix impute`."""
