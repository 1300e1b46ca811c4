"""Exceptions that need two base classes."""


class CopyNeededError(BufferError, ValueError):
    """`from_dlpack(copy=False)` could not avoid a copy. The standard names both classes."""
