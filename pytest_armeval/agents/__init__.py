"""Harnesses: what runs between a prompt and an answer."""
