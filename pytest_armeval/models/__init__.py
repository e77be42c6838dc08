"""Every model call, with its limits and its cost."""
