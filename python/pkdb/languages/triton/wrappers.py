"""What `@triton.autotune` and `@triton.heuristics` add to a launch, and whether a kernel fits one."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from pkdb.languages.interface import Call

# Those that a launch may give beside the kernel's arguments, with their defaults where all back ends agree.
LAUNCH_OPTIONS = {
    "num_warps": 4,
    "num_stages": None,
    "num_ctas": 1,
    "maxnreg": None,
    "enable_fp_fusion": True,
    "launch_cooperative_grid": False,
    "debug": False,
}


def _is(value: object, *names: str) -> bool:
    return any(
        base.__name__ in names and base.__module__.startswith("triton.") for base in type(value).__mro__
    )


def _layers(kernel: Any) -> Iterator[Any]:
    yield kernel
    while _is(kernel, "Autotuner", "Heuristics"):
        yield (kernel := kernel.fn)


def innermost(kernel: Any) -> Any:
    *_, last = _layers(kernel)
    return last


def tensor_in(argument: Any) -> Any:
    return argument.base if _is(argument, "TensorWrapper", "TensorDescriptor") else argument


def tensors(arguments: Iterable[Any]) -> Iterator[Any]:
    """The arguments, with the arrays that lie inside them brought out."""
    for argument in arguments:
        if isinstance(argument, tuple):
            yield from tensors(argument)
        else:
            yield tensor_in(argument)


def options_of(metadata: Any) -> dict[str, Any]:
    """Those that a kernel was compiled with. JSON has made lists of their tuples."""

    def restored(value: Any) -> Any:
        return tuple(map(restored, value)) if isinstance(value, list) else value

    return {name: restored(value) for name, value in metadata._asdict().items()}


def call_from(source: Any, metadata: Any, grid: tuple[int, ...], given: dict[str, Any]) -> Call:
    """The launch of a compiled kernel, as one of its @jit function. Its tuner has had its say."""
    jit, grid = source.fn, tuple(grid[: max(axis + 1 for axis in range(3) if axis == 0 or grid[axis] != 1)])
    constants = {jit.arg_names[path[0]]: value for path, value in source.constants.items() if len(path) == 1}
    options = {name: getattr(metadata, name, None) for name in LAUNCH_OPTIONS}
    keywords = {name: value for name, value in options.items() if value not in (None, LAUNCH_OPTIONS[name])}
    positional = tuple(given[name] if name in given else constants[name] for name in jit.arg_names)
    settled = {"is_complete": True, "backend": metadata.target.backend}
    return Call("triton", jit, grid, keywords, positional, options=settled)


def grid_of(call: Call, jit: Any, keywords: dict[str, Any]) -> tuple[int, ...]:
    """With what `unwrap` has given."""
    if not callable(call.policy):
        return tuple(call.policy)
    parameters = inspect.signature(jit.fn).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    return tuple(call.policy(defaults | dict(zip(jit.arg_names, call.positional, strict=False)) | keywords))


def _configuration(tuner: Any, given: dict[str, Any], keywords: dict[str, Any]) -> Any:
    """The one that the tuner has chosen for such arguments; else its last choice, or its first candidate."""
    own = {name: value for name, value in (given | keywords).items() if name in tuner.arg_names}
    types = (str(value.dtype) for value in own.values() if hasattr(value, "dtype"))
    chosen = tuner.cache.get((*(own[key] for key in tuner.keys if key in own), *types))
    chosen = chosen or getattr(tuner, "best_config", None)
    if chosen is None:
        tuner.nargs = given
        chosen, tuner.nargs = tuner.prune_configs(dict(keywords))[0], None
    return chosen


def unwrap(call: Call) -> tuple[Any, dict[str, Any], Any]:
    """The JITFunction, all its keyword arguments, and the configuration's hook. Nothing is tuned."""
    keywords, hook = dict(call.arguments), None
    for layer in _layers(call.kernel):
        given = dict(zip(layer.arg_names, call.positional, strict=False))
        if _is(layer, "Heuristics"):
            for name, heuristic in layer.values.items():
                keywords[name] = heuristic(given | keywords)
        elif _is(layer, "Autotuner"):
            configuration = _configuration(layer, given, keywords)
            keywords |= configuration.all_kwargs()
            hook = configuration.pre_hook or hook
    return layer, keywords, hook


def _parameters(kernel: Any) -> tuple[list[str], list[str]]:
    """Those that a launch may give, and those that it must."""
    supplied: set[str] = set()
    for layer in _layers(kernel):
        supplied.update(layer.values if _is(layer, "Heuristics") else ())
        supplied.update(*(each.kwargs for each in (layer.configs if _is(layer, "Autotuner") else ())))
    own = [each for each in inspect.signature(layer.fn).parameters.values() if each.name not in supplied]
    return [each.name for each in own], [each.name for each in own if each.default is each.empty]


def misfit(old: Any, new: Any, call: Call | None) -> str | None:
    (ours, our_needs), (theirs, their_needs) = _parameters(old), _parameters(new)
    name = innermost(new).fn.__name__
    both = f"{name}({', '.join(theirs)}) against {innermost(old).fn.__name__}({', '.join(ours)})"
    if call is None:
        if len(their_needs) > len(ours) or len(theirs) < len(our_needs):
            return f"{name} takes {'more' if len(their_needs) > len(ours) else 'fewer'} arguments: {both}"
        return None
    count = len(call.positional)
    if count > len(theirs):
        return f"{name} takes fewer arguments: {both}"
    for mine, other in zip(ours[:count], theirs, strict=False):
        if mine != other and mine in theirs:
            return f"{mine} is in another place: {both}"
    for each in call.arguments:
        if each in ours and each not in theirs[count:]:
            return f"{name} cannot be given {each} by name: {both}"
    missing = [each for each in their_needs if each not in (*theirs[:count], *call.arguments)]
    return f"the launch has nothing for the parameter {missing[0]}: {both}" if missing else None
