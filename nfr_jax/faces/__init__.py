"""Photos to embeddings: detect, align, embed. Running it needs the extra `faces`."""
