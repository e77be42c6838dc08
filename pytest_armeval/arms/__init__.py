"""Arms: parsed, then pinned to their content."""
