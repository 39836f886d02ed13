"""From components to groups."""
