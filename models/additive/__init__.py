"""Additive tables: one short curve or list for each column, and a few rules over several."""
