"""The part of `numpy.lib` that everyday code uses, which is `stride_tricks`."""

from . import stride_tricks as stride_tricks
