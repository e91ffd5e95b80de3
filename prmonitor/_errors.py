"""The one exception that users are meant to see."""


class InputError(ValueError):
    """A wrong call, config or input. The message names the cause."""
