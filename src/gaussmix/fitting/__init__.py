"""How a model is fitted: the loop, the starts, the search and the comparison of models."""
