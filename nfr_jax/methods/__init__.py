"""One method per file. Each file sets `METHOD` to its `Model` subclass."""
