"""What the REST API returns. The OpenAPI schemas are generated from these classes."""
