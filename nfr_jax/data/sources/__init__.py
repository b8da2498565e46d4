"""Data sources, one per module. Each has `load(config) -> Dataset`."""
