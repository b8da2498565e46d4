"""Loading data: embedding files, label tables, photo data sets and synthetic faces."""
