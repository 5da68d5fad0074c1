"""Rows that are partly known: the likelihood of what is known, and the law of the rest."""
