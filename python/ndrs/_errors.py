"""The exceptions that are ndrs's own."""


class CopyNeededError(BufferError, ValueError):
    """`from_dlpack(copy=False)` could not avoid a copy. The standard names both classes."""


class CompileError(RuntimeError):
    """A CUDA kernel does not compile. The message holds the compiler's log."""


class ConvertError(ValueError):
    """`convert` refused the job. The message says why, and what would work instead."""
