"""Keeps track of what is in a pantry."""
