"""Metrics and group rates, added up batch by batch so that a file of any length can be scored."""
