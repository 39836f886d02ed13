"""Writes a model's plain state to a file, atomically. It knows no estimator."""
