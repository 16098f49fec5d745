"""The only place with SQL. Queries are plain functions of a connection, the same for both databases."""
