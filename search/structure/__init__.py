"""Searches over directed acyclic graphs."""
