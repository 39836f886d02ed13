"""The compiled passes of background subtraction."""
