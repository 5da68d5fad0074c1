"""The product beside its peers, on problems that share no code with it. `compare.py` runs the parts."""
