"""What a TSCM is: columns, partitions, leaves, noise, mechanisms, queries and model files."""
