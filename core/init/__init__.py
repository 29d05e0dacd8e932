"""A first config for a table, as `linfit init` writes it."""
