"""Kernel languages that pkdb cannot debug. Their launches are noticed, so that none passes for checked."""

from pkdb.languages.interface import Hook, Language
from pkdb.languages.unsupported.noticing import HOOKS

LANGUAGE = Language(
    "", lambda _tree: [], [Hook(module, "hooks.hook", "Its kernels run unnoticed.") for module in HOOKS]
)
