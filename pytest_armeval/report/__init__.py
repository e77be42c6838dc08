"""One report model, built from a stored run, and its renderers."""
