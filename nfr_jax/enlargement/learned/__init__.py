"""The equaliser that is trained from a labelled population."""
