"""The config: its keys, and reading it from YAML."""
