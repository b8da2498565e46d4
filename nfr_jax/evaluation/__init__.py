"""Splits, verification metrics and attacks."""
