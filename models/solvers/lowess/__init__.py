"""Local regression: the direct sum, and the quicker ways to the same values."""
