"""One method a file. Each names its `Model` subclass `METHOD`."""
