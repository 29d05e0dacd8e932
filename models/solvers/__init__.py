"""Solvers. They take arrays, and return evidence with the answer."""
