"""The jitted fits behind the ladder's rungs."""
