"""Flags, verbs and error messages."""
