"""The run's settings: defined once, fed by flags and files."""
