"""The simulation of a very large gallery."""
