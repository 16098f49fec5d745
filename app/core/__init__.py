"""The rules: plain functions over plain data. Nothing here opens a socket, a database or a clock."""
