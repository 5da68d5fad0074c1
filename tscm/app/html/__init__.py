"""The report, and what a notebook shows."""
