"""Files of embeddings and labels, and the folders and archives that hold photos."""
