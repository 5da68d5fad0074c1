"""The steps that gradient descent takes. Each part of a model says for itself how it moves."""

from tscm.model.parts.steps import Scales, moved

__all__ = ["Scales", "moved"]
