"""Python imports this at start-up, since `gpumem record` puts its folder first on PYTHONPATH.

It starts the shims, and then steps aside for the sitecustomize that it hides. Any Python must be able to parse it.
"""

import os
import sys

here = os.path.dirname(os.path.abspath(__file__))
try:
    if sys.version_info >= (3, 9):  # noqa: UP036
        __import__("gpumem_imports").watch_imports()
finally:
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)
