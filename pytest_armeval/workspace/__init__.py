"""A trial's git repository and the sandbox around it."""
