"""The estimators as scikit-learn classes."""
