"""Tasks that are data: question files and task folders."""
