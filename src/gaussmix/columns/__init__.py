"""The only place that judges a column or parses a cell. `reading.read` is the way in."""
