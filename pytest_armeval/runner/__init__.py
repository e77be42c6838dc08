"""Collection, fixtures, outcomes, and the controller with its channel to workers."""
