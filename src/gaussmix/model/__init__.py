"""What a mixture is: transforms, a gate, and parts."""
