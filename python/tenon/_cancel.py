"""Stopping a model or a compiled function that is running."""

import contextlib
from collections.abc import Iterator
from numbers import Real

from tenon import _native
from tenon._errors import InvalidArgument


class CancelToken(_native.CancelToken):
    """A request to stop, which is safe from many threads at once.

    `cancel()` cancels now and for good, `cancel_after(seconds)` sets a deadline, and
    `is_cancelled` tells whether either has taken effect.
    """

    __module__ = "tenon"


@contextlib.contextmanager
def cancel_scope(
    token: CancelToken | None = None, *, timeout: float | None = None
) -> Iterator[None]:
    """Makes this thread's runs raise Cancelled once `token` says so, or after `timeout` seconds.

    A run stops at its next step or loop trip, and its model or function stays usable.
    """
    with contextlib.ExitStack() as scopes:
        if token is not None:
            scopes.callback(_native.cancel_scope(token).close)
        if timeout is not None:
            if not isinstance(timeout, Real):
                raise InvalidArgument(f"timeout must be a number of seconds, but is {timeout!r}")
            deadline = CancelToken()
            deadline.cancel_after(float(timeout))
            scopes.callback(_native.cancel_scope(deadline).close)
        yield
