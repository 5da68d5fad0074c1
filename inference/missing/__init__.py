"""Missing cells: why they are missing, and how a fit allows for them."""
