"""Plumbing that every layer shares: errors, files, text and threads."""
