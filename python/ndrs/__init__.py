"""Tensors with NumPy's indexing, narrow floats, and fusion with no compile step."""

from . import _integrations, _lazy
from ._aliases import *  # noqa: F403
from ._archive import Archive as Archive
from ._composed import *  # noqa: F403
from ._convert import convert as convert
from ._convert.report import ConvertReport as ConvertReport
from ._errors import ConvertError as ConvertError
from ._fusion import Plan as Plan
from ._fusion import explain as explain
from ._fusion import fuse as fuse
from ._info import __array_namespace_info__ as __array_namespace_info__
from ._kinds import *  # noqa: F403
from ._long_tail import *  # noqa: F403
from ._native import *  # noqa: F403
from ._native import __version__ as __version__
from ._pipeline import Pipeline as Pipeline
from ._pipeline import register_kernel as register_kernel

__array_api_version__ = "2025.12"

e = 2.718281828459045
euler_gamma = 0.5772156649015329
pi = 3.141592653589793
inf = float("inf")
nan = float("nan")
newaxis = None

_integrations.watch()

if _integrations.TYPE_CHECKING:
    from . import image as image
    from . import lib as lib
else:
    # `image` needs modules that are slow to import.
    image = _lazy.module_on_first_use(f"{__name__}.image")
    lib = _lazy.module_on_first_use(f"{__name__}.lib")
