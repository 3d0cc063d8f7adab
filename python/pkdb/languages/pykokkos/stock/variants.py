"""A stock build's variant, for one launch."""

from __future__ import annotations

from pkdb.agent.launcher import Launcher
from pkdb.common import arrays
from pkdb.languages.interface import Launch, Where
from pkdb.languages.pykokkos.debug_launch import ProbedLibrary
from pkdb.languages.pykokkos.stock.arguments import has_gaps
from pkdb.languages.pykokkos.stock.job import Job


def variant_of(
    launcher: Launcher, built: Job, where: Where, launch: Launch, outer: bool = False
) -> ProbedLibrary:
    variant = ProbedLibrary(where, built.probes, launch, outer)
    if built.checked:
        strided = ((name, arrays.describe(each)) for name, each in launch.arguments.items() if has_gaps(each))
        gapped = {launch.prefix + name: each for name, each in strided if each}
        variant.add_shadows(launcher, built.effects.get(where.kernel), _as_seen, gapped)
    return variant


def _as_seen(value: object) -> arrays.Array | None:
    """PyKokkos takes every array for contiguous."""
    found = arrays.describe(value)
    return found and found._replace(strides=arrays.row_major(found.shape, found.item_size))
