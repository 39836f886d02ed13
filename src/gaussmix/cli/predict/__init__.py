"""`gaussmix predict`."""
