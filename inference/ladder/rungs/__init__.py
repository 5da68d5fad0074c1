"""The built-in rungs, and how each builds its mechanism."""
