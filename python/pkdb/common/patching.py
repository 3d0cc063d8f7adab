"""All changes to other people's classes and modules are made here. imports.py says when.

Each of these but `add` raises AttributeError, and changes nothing, if what it is to change is not there. A
hook lets that escape, and the user is told what will not work with this version of the framework.

Every child process of the program imports this as it starts, whatever its Python, so it imports little.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def require(owner: object, *names: str) -> None:
    """For a hook that must make all of its changes or none."""
    for name in names:
        getattr(owner, name)


def add(owner: object, name: str, value: object) -> None:
    """Sets a name that need not be there yet."""
    try:
        setattr(owner, name, value)
    except TypeError:  # a compiled class; a stand-in for its objects would show
        if not isinstance(owner, type):
            raise
        import ctypes
        import gc

        (members,) = gc.get_referents(vars(owner))
        members[name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def replace(owner: object, name: str, value: object) -> Any:
    """Returns what was there."""
    original = getattr(owner, name)
    add(owner, name, value)
    return original


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> Callable[..., Any]:
    """Puts a function in the place of another, whose name and signature it takes. Returns that other."""
    import functools

    original: Callable[..., Any] = getattr(owner, name)
    add(owner, name, functools.update_wrapper(wrapper, original))
    return original


def before(owner: object, name: str, note: Callable[..., object]) -> None:
    """Has `note` called with the arguments of each call of a function."""

    def call(*arguments: Any, **keywords: Any) -> Any:
        note(*arguments, **keywords)
        return plain(*arguments, **keywords)

    plain = wrap(owner, name, call)


def after(owner: object, name: str, note: Callable[[Any, tuple[str, ...]], object]) -> None:
    """Has `note` called with each result of a function, and the names of the call's keywords.

    A module's compiled function stays the object that it is, so this reaches every name for it.
    """
    from types import FunctionType

    from pkdb import _core

    def call(*arguments: Any, **keywords: Any) -> Any:
        result = plain(*arguments, **keywords)
        note(result, tuple(keywords))
        return result

    if isinstance(owner, type) or isinstance(getattr(owner, name), FunctionType):
        plain = wrap(owner, name, call)
    else:
        _core.after_native_calls(getattr(owner, name), note)


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """As `wrap`, for a decorated function that gets the original as its first argument."""
    import ctypes
    import functools

    bind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)(("PyInstanceMethod_New", ctypes.pythonapi))

    def decorate(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        # Not a Python function, because a launch may pass many of these, and its record walks every frame.
        replacement = functools.update_wrapper(functools.partial(wrapper, original), original)
        add(owner, name, bind(replacement) if isinstance(owner, type) else replacement)

    return decorate


def wrap_getter(kind: type, name: str, getter: Callable[[Any], Any]) -> Any:
    """Of a property, or of an attribute that each object has. Returns what has read it until now."""
    theirs = vars(kind).get(name) or property(
        lambda each: vars(each)[name], lambda each, value: vars(each).update({name: value})
    )
    add(kind, name, theirs.getter(getter))
    return theirs.fget


class Temporary:
    """Replaces something for the length of a `with` block."""

    def __init__(self, owner: object, name: str, value: object) -> None:
        self._owner, self._name, self._other = owner, name, value

    def __enter__(self) -> None:
        self._other = replace(self._owner, self._name, self._other)

    def __exit__(self, *_: object) -> None:
        self.__enter__()


class BuiltIn:
    """As `around`, for a module's built-in function. Like that, it can be pickled and does not bind."""

    def __init__(self, module: Any, name: str, wrapper: Callable[..., Any]) -> None:
        self.__wrapped__ = getattr(module, name)
        self.__module__, self.__name__, self.__doc__ = module.__name__, name, self.__wrapped__.__doc__
        self.__qualname__ = name
        self._wrapper = wrapper
        replace(module, name, self)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._wrapper(self.__wrapped__, *arguments, **keywords)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)
