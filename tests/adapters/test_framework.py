"""Finding kernel code in source, hiding frames, and hooking an import."""

import ast
import importlib
import importlib.util
import runpy
import sys
import types

import pytest
from pkdb import languages
from pkdb.common.imports import after_import


@pytest.mark.parametrize(
    ("preamble", "decorator", "is_kernel"),
    [
        ("import pykokkos as pk", "pk.workunit", True),
        ("import os, pykokkos", "pykokkos.function", True),
        ("import pykokkos as kk", "kk.workunit(v=kk.ViewTypeInfo())", True),
        ("from pykokkos import workunit as unit", "unit", True),
        ("from pykokkos import *", "workunit", True),
        ("import pykokkos.interface", "pykokkos.interface.main", True),
        ("try:\n    import pykokkos as k\nexcept ImportError:\n    k = None", "k.workunit", True),
        ("import pykokkos\nunit = pykokkos.workunit", "unit", True),
        ("from .common import pk", "pk.workunit", True),
        ("import pykokkos as pk", "pk.callback", False),
        ("import tensorflow as tf\nimport pykokkos as pk", "tf.function", False),
        ("from tasks import workunit", "workunit", False),
    ],
)
def test_kernels_are_found_under_any_alias(preamble, decorator, is_kernel):
    tree = ast.parse(f"{preamble}\n@{decorator}\ndef f(i): pass\ndef host(): pass")
    assert [node.name for node in languages.kernel_functions(tree)] == ["f"] * is_kernel


def test_a_functor_has_host_methods_and_a_classtype_has_none():
    source = """
import pykokkos as pk
@pk.functor
class Functor:
    def __init__(self): pass
    @pk.workunit
    def unit(self, i):
        def nested(j): pass
@pk.classtype
class Point:
    def norm(self): pass
def make():
    @pk.workunit
    def local(i): pass
"""
    assert [node.name for node in languages.kernel_functions(ast.parse(source))] == ["unit", "norm", "local"]


def test_only_the_imported_framework_is_hidden(tmp_path, monkeypatch):
    package = types.ModuleType("pykokkos")
    package.__path__ = [str(tmp_path / "pykokkos" / "pykokkos")]
    monkeypatch.setitem(sys.modules, "pykokkos", package)
    assert languages.hidden(str(tmp_path / "pykokkos" / "pykokkos" / "core" / "runtime.py"))
    assert not languages.hidden(str(tmp_path / "pykokkos" / "examples" / "yax.py"))
    assert not languages.hidden(str(tmp_path / "pykokkos" / "pykokkos_app.py"))
    assert languages.hidden(languages.__file__)
    assert languages.hidden(runpy.run_path.__code__.co_filename)
    assert not languages.hidden(ast.__file__)


def test_a_hook_runs_once_the_import_has_succeeded(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    finders, seen = list(sys.meta_path), []
    after_import("some_framework", lambda module: seen.append(module.ready))
    assert importlib.util.find_spec("some_framework") is None

    (tmp_path / "some_framework.py").write_text("raise KeyError")
    importlib.invalidate_caches()
    with pytest.raises(KeyError):
        importlib.import_module("some_framework")
    (tmp_path / "some_framework.py").write_text("ready = True")
    module = importlib.import_module("some_framework")
    del sys.modules["some_framework"]
    assert seen == [True]
    assert type(module.__loader__) is type(module.__spec__.loader) is importlib.machinery.SourceFileLoader
    assert sys.meta_path == finders
