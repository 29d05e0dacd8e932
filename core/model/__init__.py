"""A trained model: predicting with it, and its file."""
