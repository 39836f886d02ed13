"""`gaussmix quantize`."""
