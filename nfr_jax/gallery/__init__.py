"""Negative templates stored in SQLite, and decisions on them."""
