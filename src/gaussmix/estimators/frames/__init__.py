"""DataFrames with columns of any kind: their schema, and the way to cells and back."""
