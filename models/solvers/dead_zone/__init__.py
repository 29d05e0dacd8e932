"""Losses that ignore small errors. `zone` has the convex fits, and `search` the search for the loss that jumps."""
