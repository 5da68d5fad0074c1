"""The NumPyro distributions that mechanisms give."""
