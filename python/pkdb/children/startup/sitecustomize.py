"""Starts pkdb.children in a child process, and then gives way to the sitecustomize that it would have had.

Any version of Python may run this.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if folder != _HERE]
sys.path_importer_cache.pop(_HERE, None)

if sys.version_info >= (3, 9) and "_pkdb_of_parent" not in sys.modules:
    _package = sys.modules["_pkdb_of_parent"] = type(sys)("_pkdb_of_parent")
    _package.__path__ = [os.path.dirname(os.path.dirname(_HERE))]
    __import__("_pkdb_of_parent.children.start", fromlist=["start"]).start()

# If there is no other, site.py takes the ImportError as it always does.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
