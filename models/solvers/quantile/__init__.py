"""Exact quantile regression: screen the rows down to those near the plane, and solve for those."""
