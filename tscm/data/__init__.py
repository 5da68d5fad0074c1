"""From a user's cells to typed columns and encoded tables."""
