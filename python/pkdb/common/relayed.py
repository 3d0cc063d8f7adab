"""What an engine that a notebook has started puts among its text, for notebook/relay.py to act on.

Each is a line that begins with MARK. The answer to a prompt is two lines of JSON: one at once, to show that
the notebook's Python can run, and then the user's line.
"""

import json
import os
from typing import Literal

MARK = "\x1e"
VARIABLE = "PKDB_RELAYED"
is_on = VARIABLE in os.environ  # The notebook's own process sets it.


def message(kind: Literal["prompt", "never mind", "picture"], text: str = "") -> str:
    return MARK + json.dumps([kind, text])
