"""The compiled loop of the neighbour map."""
