"""Loads flyte-elastic's shim, and then the sitecustomize that this one hides. Any Python must be able to parse it."""

import os
import sys

if sys.version_info >= (3, 9):  # noqa: UP036
    import _flyte_elastic

    _flyte_elastic.install()
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]

_this = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ImportError as error:
    sys.modules[__name__] = _this
    if getattr(error, "name", __name__) != __name__:
        raise
