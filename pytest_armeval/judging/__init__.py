"""The blind judge."""
