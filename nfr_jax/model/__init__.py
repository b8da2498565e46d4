"""The interface that every method implements, and how models are fitted, saved and loaded."""
