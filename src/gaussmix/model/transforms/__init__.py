"""Changes of the columns that are part of a model."""
