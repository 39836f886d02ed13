"""The compiled passes along a sequence."""
