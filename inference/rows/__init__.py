"""Weighted, grouped and timed rows: from what a user declares to the table that is searched or fitted."""
