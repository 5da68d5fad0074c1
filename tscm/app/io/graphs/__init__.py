"""Graph files: DOT, dagitty, GraphML, Tetrad text and edge lists."""
