"""Losses that ignore small errors: the convex fits, and the search for the loss that jumps."""
