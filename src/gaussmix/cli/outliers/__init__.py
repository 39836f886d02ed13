"""`gaussmix outliers`."""
