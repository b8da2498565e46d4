"""Embedding files, data sets, face extraction and the synthetic population."""
