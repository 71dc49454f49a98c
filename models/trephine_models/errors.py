"""The one failure that the models report."""


class ModelError(Exception):
    """A model file or its input cannot be used. The message names the cause and the fix."""
