"""What a TSCM is: its parts, its mechanisms, its queries and its files."""
