"""The adapter for PyKokkos: the installed one, or pkdb's embedded runtime in its place."""

from pkdb.languages.interface import AT_START, Hook, Language
from pkdb.languages.pykokkos.source import kernel_functions

LANGUAGE = Language("pykokkos", kernel_functions, [Hook(AT_START, "runtime_choice.install")])
