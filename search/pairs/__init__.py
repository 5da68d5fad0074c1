"""Which of two columns causes the other."""
