"""A model as one SQL SELECT."""
