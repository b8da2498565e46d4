"""Exact NHD on bit-packed templates."""
