"""The default learner: a ladder of mechanisms, of which the best gives a family its score."""
