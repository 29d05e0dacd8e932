"""From a config to a trained, validated model."""
