"""What a model may fetch of stored history: a search, and the text behind a ref."""
