"""Functions of a variable's parents: leaves, and partitions with a leaf in each region."""
