"""The hook by which a notebook shows a model or a result."""


class Displayed:
    """The app does the drawing. It is reached by its public name, and loads only when a notebook asks."""

    def _repr_html_(self) -> str:
        from tscm import as_html

        return as_html(self)
