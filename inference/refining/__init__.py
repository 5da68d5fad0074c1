"""What the final fit of a model adds to the rungs that a search scores."""
