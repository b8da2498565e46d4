"""Data sets, one a file. Each has `load(config) -> Dataset`."""
