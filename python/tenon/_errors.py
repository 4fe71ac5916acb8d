"""Tenon's exceptions. Each is also the built-in one that Python code would expect."""


class Error(RuntimeError):
    """The base of every exception that Tenon raises."""

    __module__ = "tenon"


class InvalidArgument(Error, ValueError):
    """A shape, dtype, attribute or value that the call cannot accept."""

    __module__ = "tenon"


class FileError(Error, OSError):
    """A file that is missing, damaged or cannot be written."""

    __module__ = "tenon"


class Unsupported(Error, NotImplementedError):
    """A valid request that Tenon cannot serve, or that strict mode forbids."""

    __module__ = "tenon"


class OutOfMemory(Error, MemoryError):
    """An allocation failed."""

    __module__ = "tenon"


class CheckFailure(Error):
    """In check mode, a kernel departed from the reference."""

    __module__ = "tenon"


class Cancelled(Error):
    """A run was stopped by a CancelToken or by its timeout."""

    __module__ = "tenon"


class InvalidIndex(InvalidArgument, IndexError):
    """A subscript that does not fit its array."""
