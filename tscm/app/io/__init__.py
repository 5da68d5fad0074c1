"""Tables and graphs, from and to the files of other tools."""
