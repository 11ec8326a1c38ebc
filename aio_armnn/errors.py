"""The one exception tree."""


class Error(Exception):
    """Base of every error that aio_armnn raises."""


class ModelError(Error):
    """The model is missing, malformed or inconsistent."""


class UnsupportedError(Error):
    """The model is valid, but needs something that the chosen backends lack."""


class InputError(Error):
    """An argument of a call does not fit the model."""


class OverloadedError(Error):
    """Too many calls are waiting."""


class ClosedError(Error):
    """The model or its runtime has been closed."""


class BackendError(Error):
    """A backend is unavailable, or failed while it prepared or ran work."""
