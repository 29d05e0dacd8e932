"""Rule models by column generation."""
