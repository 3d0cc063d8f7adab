"""Looks into the program's objects and modules without running any of the user's code."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from pkdb.common.files import is_library_file, real_path

_FRAMEWORKS = frozenset({"pkdb", "pykokkos", "numpy", "cupy", "torch", "triton", "cutlass", "numba", "jax"})
_TYPE_FIELDS = {name: field.__get__ for name, field in type.__dict__.items() if hasattr(field, "__get__")}
_bases_of, _members_of = _TYPE_FIELDS["__mro__"], _TYPE_FIELDS["__dict__"]


def is_library_module(name: str) -> bool:
    if name.partition(".")[0] in _FRAMEWORKS:
        return True
    file = instance_dict(sys.modules.get(name)).get("__file__")
    return is_library_file(file) if type(file) is str else name != "__main__" and name in sys.modules


def type_field(cls: type, name: str) -> Any:
    """One of `type`'s own fields, such as `__mro__`, out of a metaclass's reach."""
    return _TYPE_FIELDS[name](cls)


def module_of(cls: type) -> str:
    name = type_field(cls, "__module__")
    return name if type(name) is str else ""


def class_member(cls: type, name: str) -> tuple[type | None, Any]:
    """The class that defines `name`, and what it defines."""
    for base in _bases_of(cls):
        if name in (members := _members_of(base)):
            return base, members[name]
    return None, None


def instance_dict(obj: object) -> dict[str, Any]:
    descriptor = class_member(type(obj), "__dict__")[1]
    if type(descriptor) in (GetSetDescriptorType, MemberDescriptorType):
        found = descriptor.__get__(obj)
        if type(found) is dict:
            return found
    return {}


def library_attribute(obj: object, name: str) -> Any:
    """An attribute that is stored, or that a library computes. None if the user's code would have to."""
    owner, member = class_member(type(obj), name)
    if owner is not None and (type(member) is MemberDescriptorType or is_library_module(module_of(owner))):
        try:
            return object.__getattribute__(obj, name)
        except Exception:  # PyTorch and CuPy raise several kinds to say "not for this array".
            return None
    return instance_dict(obj).get(name)


def framework_class(module: str, name: str) -> Any:
    """A framework's class if the program has imported it; otherwise (), of which nothing is a subclass."""
    found = sys.modules.get(module)
    if found is None:
        return ()
    return (found.__dict__ if type(found) is ModuleType else instance_dict(found)).get(name, ())


def module_globals() -> Iterator[tuple[str, dict[str, Any]]]:
    """With each module's `__file__`. Asking a lazily imported module for any attribute would load it."""
    namespaces = map(instance_dict, list(sys.modules.values()))
    return ((file, each) for each in namespaces if isinstance(file := each.get("__file__"), str))


def globals_of(path: str) -> dict[str, Any] | None:
    return next((each for file, each in module_globals() if real_path(file) == path), None)
