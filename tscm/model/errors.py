"""The error that every kind of bad input raises."""


class InputError(ValueError):
    """A table, model, graph, file or option that cannot be used. The message names the cause."""
