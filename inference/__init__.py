"""From a table and a parent set to a mechanism and its score."""
