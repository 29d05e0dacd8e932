"""One file per estimator: its options, objective and fit."""
