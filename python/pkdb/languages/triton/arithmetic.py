"""The integers of Triton and Gluon, as triton/language/semantic.py has them."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pkdb.protocol.probes import Arithmetic

ARITHMETIC: Arithmetic = {
    "narrowest": "int8",
    "zero_extends": False,
    "floors": False,
    "quotients": {},
    "divides_mixed": False,
    "shifts": "common_width",
    "constants": ["int32", "uint32", "int64", "uint64"],
    "constants_adapt": True,
    "compiles_literals": False,
    "extents": None,
}
