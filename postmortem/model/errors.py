"""The failures that reach the user. Each message names the cause and the remedy."""


class PostmortemError(Exception):
    """No process or no readable file was found, or the result could not be written."""

    exit_code = 1


class UsageError(PostmortemError):
    """A wrong call."""

    exit_code = 2
