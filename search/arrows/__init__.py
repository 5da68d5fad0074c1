"""How strong each edge of a found graph is, and how far its direction can be trusted."""
