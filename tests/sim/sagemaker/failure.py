"""How a step of a job fails it."""


class JobError(Exception):
    """Ends a job as Failed. The message is its FailureReason."""
