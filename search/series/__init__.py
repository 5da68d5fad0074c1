"""The search of dependent rows: an ordinary search of a widened table, and what users see of it."""
