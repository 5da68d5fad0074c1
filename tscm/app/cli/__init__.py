"""The `tscm` command."""
