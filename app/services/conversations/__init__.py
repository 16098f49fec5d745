"""What the REST API does with stored conversations."""
