"""The `chemscribe` command."""
