"""From a user's table to a typed one. Every function and command that learns from data starts here."""

from tscm.data.preparing.inspection import inspect
from tscm.data.preparing.reading import TYPES, Types, prepare

__all__ = ["TYPES", "Types", "inspect", "prepare"]
