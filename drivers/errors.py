"""The one kind of failure that reaches a person without a traceback."""


class PlacecellError(Exception):
    """Says in a sentence or two what happened, to which file or device, and what to do."""
