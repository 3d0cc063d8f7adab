"""Starts a Python that runs one of pkdb's modules."""

import os
import sys

from pkdb.common.files import PACKAGE

_START = "import sys; sys.path.append(sys.argv.pop(1)); from {} import main; main()"


def command(module: str, *arguments: object) -> list[str]:
    """It calls the module's `main`. It finds this very pkdb, and nothing of the current folder's."""
    packages = os.path.dirname(os.path.dirname(PACKAGE))
    return [sys.executable, "-P", "-c", _START.format(module), packages, *map(str, arguments)]
