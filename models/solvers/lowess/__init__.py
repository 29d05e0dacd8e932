"""Local regression. Read `smoother` first, then `direct`; the other files are quicker ways to the same values."""
