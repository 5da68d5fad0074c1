"""What can be asked of a model: samples, likelihoods, conditioning, counterfactuals and effects."""
