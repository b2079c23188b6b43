"""What a model trains on: batches of clips, pictures and pairs."""
