"""One family of exceptions. Each message names the file, the cause and, where there is one, the fix."""


class TrephineError(Exception):
    """Something that was asked for could not be done."""


class UsageError(TrephineError):
    """The request itself is wrong, whatever the files hold."""


class InputError(TrephineError):
    """A table, settings file or GeoJSON file cannot be used."""


class SlideError(TrephineError):
    """A slide cannot be read or measured."""


class QuPathError(TrephineError):
    """QuPath is missing, or a project cannot be read or written."""


class EditedError(TrephineError):
    """Going on would replace objects that somebody has reviewed."""
