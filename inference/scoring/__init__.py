"""The scores of families, exact and rough."""
