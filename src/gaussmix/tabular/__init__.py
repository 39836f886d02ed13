"""From a schema to a model: scales, parts and gate."""
