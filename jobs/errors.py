"""The error that means "wrong usage or site file", and how any error is put to a user."""

from collections.abc import Iterator
from contextlib import contextmanager

from twinwatch.storage.folder import redact


class UsageError(ValueError):
    """The site file or an argument is wrong. The command line exits with status 2."""


@contextmanager
def usage(where: str = "") -> Iterator[None]:
    """Within this, a ValueError is the user's mistake, made at `where`."""
    try:
        yield
    except ValueError as error:
        raise UsageError(f"{where}: {error}" if where else str(error)) from None


def explain(error: BaseException) -> str:
    """One line, with no credentials. Errors that are not about input keep their type's name."""
    error = getattr(error, "cause", None) or error  # Ray wraps a task's error
    text = (
        str(error)
        if isinstance(error, ValueError | OSError)
        else f"{type(error).__name__}: {error}"
    )
    return redact(text).encode(errors="backslashreplace").decode()  # a path may not be valid text
