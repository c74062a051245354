"""This module defines errors that the page's JavaScript can recover from."""

from foldline.core.errors import InputError


class PhotoNotOpenError(InputError):
    """The server no longer has the photo in memory. The page uploads it again and repeats the request."""


class ConfirmationRequiredError(InputError):
    """The request may be a mistake. The page shows the message, and repeats the request if the user confirms it."""
