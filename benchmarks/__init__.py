"""Benchmarks beside the peers. Each suite is a module with `run(quick: bool) -> list[Table]`."""
