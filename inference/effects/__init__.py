"""Effects estimated from the rows themselves, with intervals."""
