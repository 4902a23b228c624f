"""Errors that both commands report without a traceback."""

EXIT_RUNTIME_ERROR, EXIT_USAGE_ERROR = 70, 78


class UsageError(Exception):
    """An argument or an `STCP_ENCENADO_` variable is invalid. The message is for the operator."""


class UnexpectedResultError(Exception):
    """The agent did not do what a step of the tour describes. The message is for the operator."""
