"""Rows that depend on one another: their times and units, and the columns that allow for them."""
