"""A forwarder under each name in `FORWARDED`, for the package to import. The stub types them."""

from ._forwarded import FORWARDED as _FORWARDED
from ._forwarder import Forwarder as _Forwarder

globals().update({name: _Forwarder(name) for name in _FORWARDED})
