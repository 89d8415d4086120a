"""Errors whose message is one sentence for the user: the cause, and what to do."""


class ForefetchError(Exception):
    """The work cannot be done with this input. The command line exits with status 1."""


class UsageError(ForefetchError, ValueError):
    """The call itself is wrong. The command line exits with status 2."""


class NotALogError(ForefetchError):
    """The file is not an access log. In a folder of logs, that is no reason to stop."""


class EmptyLogError(NotALogError):
    """The file holds no requests, like a log that has just been rotated."""


class DamagedLogError(ForefetchError):
    """The file cannot be read, or not to its end. An update goes on with the other files."""
