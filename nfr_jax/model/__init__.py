"""The interface behind every method, and its file."""
