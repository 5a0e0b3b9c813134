"""The `litesmith` command."""
