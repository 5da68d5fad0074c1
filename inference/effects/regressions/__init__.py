"""The regressions behind an estimate, and how they are cross-fitted and blended."""
