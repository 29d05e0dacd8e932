"""The estimators: each one's options, objective and fit."""
