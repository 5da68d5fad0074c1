"""Whether a model fits a table."""
