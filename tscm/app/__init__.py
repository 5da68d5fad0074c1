"""The command line, files, plots and the report."""
