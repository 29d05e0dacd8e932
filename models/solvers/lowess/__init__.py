"""Local regression. `direct` has the definition; `line` and `space` are quicker ways to the same values."""
