"""Minimising a loss of which only values and gradients are known, with SciPy."""
