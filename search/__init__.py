"""From a table to a graph, or to the direction of a pair."""
