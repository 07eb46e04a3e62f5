"""The failures that end a whole run. One host's failure is a gap instead."""


class FleetError(Exception):
    """The hosts could not be listed, or the dump could not be written. The message names the cause and the remedy."""


class WrongCall(FleetError):
    """The options make no sense."""
