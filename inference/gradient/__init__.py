"""Maximum likelihood for a written model, by gradient descent."""
