"""The requests that run the user's Python: expressions, statements, and the terms of conditions."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import io
import keyword
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

from pkdb.common import integers, syntax
from pkdb.common.constants import constant
from pkdb.common.errors import Absent, Refusal, Unavailable, describe
from pkdb.evaluate import display, rewriting, rows
from pkdb.evaluate.proxies import Proxy
from pkdb.evaluate.scope import Assignments, Context, Scope

if TYPE_CHECKING:
    from pkdb.conditions.tree import Node
    from pkdb.protocol import evaluator as messages
    from pkdb.protocol.evaluator import Completions
    from pkdb.protocol.values import Names

_TERM = "__term__"
# An expression that calls only these can be evaluated a second time, to see what Python's arithmetic gives.
_HARMLESS_CALLS = {
    *("abs", "all", "any", "bool", "extent", "float", "hex", "int", "len", "list", "load", "max", "min"),
    *("range", "sorted", "str", "sum", "tolist", "tuple", "where", *integers.TYPES),
    *("league_rank", "league_size", "team_rank", "team_size", "program_id", "num_programs"),
}
_LONGEST_REMARK = 200


class _UseTerms(ast.NodeTransformer):
    """Puts the values that the agent found before the launch in place of a condition's host terms."""

    def __init__(self, terms: Names, hidden: frozenset[str]) -> None:
        self._terms = terms
        self._hidden = hidden

    def visit(self, node: ast.AST) -> Any:
        candidate = isinstance(node, ast.expr) and self._hidden.isdisjoint(syntax.free_names(node))
        if candidate and not isinstance(getattr(node, "ctx", None), ast.Store):
            text = syntax.source_of(node)
            if text in self._terms and self._terms[text]["kind"] != "host":
                return ast.Call(ast.Name(_TERM, ast.Load()), [ast.Constant(text)], [])
        return _UseTerms(self._terms, self._hidden | syntax.bound_names(node)).generic_visit(node)


def _use_terms(node: ast.expr, scope: Scope, kernel_names: frozenset[str]) -> ast.expr:
    """`node` with its terms replaced, for evaluation in `scope`. It may be changed in place."""
    terms = scope.context.terms
    if not terms:
        return node
    scope[_TERM] = lambda text: scope.decoder.decode(terms[text], text)
    hidden = syntax.assigned_names(node) | {name.partition(".")[0] for name in kernel_names}
    return cast(ast.expr, _UseTerms(terms, hidden).visit(node))


def _limit(request: messages.Evaluate | messages.Execute | messages.Variables | messages.Inspect) -> int:
    return request.get("print_elements", display.DEFAULT_ELEMENTS)


def _is_place(node: ast.expr) -> bool:
    """Whether the expression only names a value, so that an absent one is its answer and not its failure."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return isinstance(node, ast.Name)


def _value(node: ast.expr, scope: Scope) -> object:
    try:
        return rewriting.evaluate(node, scope)
    except Unavailable as error:
        if _is_place(node) and error.label == syntax.source_of(node):
            return Absent(error.label, error.reason)
        raise


def _shown(node: ast.expr, scope: Scope, limit: int, pretty: bool = False) -> messages.Result:
    value = _value(node, scope)
    if isinstance(value, Absent):
        return {"text": repr(value), "unrecorded": value._reason is None}
    asked_for_array = isinstance(node, ast.Call) and syntax.source_of(node.func).endswith(
        (".array", ".asarray")
    )
    text, type_name = display.show(value, limit, pretty, scope.decoder.made_view and not asked_for_array)
    return {"text": text, "type": type_name}


def _in_python(node: ast.expr, scope: Scope, limit: int, shown: str) -> str | None:
    """What Python's arithmetic gives, if that is a value and not the one `shown`."""
    calls = {syntax.called_name(each) for each in ast.walk(node) if isinstance(each, ast.Call)}
    if not rewriting.has_departed(scope) or not calls <= _HARMLESS_CALLS or syntax.assigned_names(node):
        return None
    try:
        value = eval(syntax.compile_expression(rewriting.for_python(node)), scope)
        text = display.show(value, limit, from_view=scope.decoder.made_view)[0]
    except Exception:
        return None
    if text == shown:
        return None
    return text if len(text) <= _LONGEST_REMARK and "\n" not in text else "other values"


def _evaluate_in(scope: Scope, request: messages.Evaluate) -> messages.Result:
    node = syntax.parse_expression(request["expression"])
    if request["style"] != "truth":
        result = _shown(node, scope, _limit(request), pretty=request["style"] == "pretty")
        if scope.past is not None and scope.past.has_read_present:
            result["is_present"] = True
        if request["style"] == "pretty":
            return result
        if (text := _in_python(node, scope, _limit(request), result["text"])) is not None:
            result["in_python"] = text
        return result | {"is_later": True} if scope.is_later else result
    node = _use_terms(node, scope, frozenset(scope.variables))
    return {"truth": bool(rewriting.evaluate(node, scope))}


def _evaluate(context: Context, request: messages.Evaluate) -> messages.Results:
    results = []
    context.host.connections.for_condition = request["style"] == "truth"
    for scope in request["scopes"]:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                result = _evaluate_in(Scope(context, scope), request)
            except (Exception, SystemExit) as error:
                result = {"error": describe(error)}
        if printed.tell():
            result["output"] = printed.getvalue()
        results.append(result)
    return {"results": results}


def _run(statement: ast.stmt, scope: Scope, limit: int) -> None:
    if isinstance(statement, ast.Expr) and not syntax.assigned_names(statement):
        calls, printed = scope.context.host.calls, sys.stdout.tell()
        shown = _shown(statement.value, scope, limit)
        scope.decoder.check_unchanged()
        if shown.get("type") != "NoneType":
            print(shown["text"])
        elif scope.context.host.calls != calls and sys.stdout.tell() == printed:
            print("That ran in a copy of the program, so it has changed none of the host's objects.")
        return
    if isinstance(statement, ast.AnnAssign) and statement.value:  # As a kernel's own line is written.
        statement = ast.copy_location(ast.Assign([statement.target], statement.value), statement)
    code = compile(
        ast.Module([rewriting.for_kernel(statement, scope)], []), "<stdin>", "exec", dont_inherit=True
    )
    # An assignment to several targets changes all or none. A loop must see what it has written.
    whole = isinstance(statement, ast.Assign | ast.AugAssign)
    with scope.context.memory.all_or_nothing() if whole else contextlib.nullcontext():
        exec(code, scope, cast(Any, Assignments(scope)))
        scope.decoder.check_unchanged()
    for name in syntax.stored_names(statement) if not isinstance(statement, ast.For) else ():
        scope.keep(name)


def _execute(context: Context, request: messages.Execute) -> messages.Printed:
    scope = Scope(context, request["scope"])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        for statement in syntax.parse_statements(request["statement"]):
            _run(statement, scope, _limit(request))
    return {"text": printed.getvalue()}


def _variables(context: Context, request: messages.Variables) -> messages.Briefs:
    scope = Scope(context, request["scope"])
    briefs: list[messages.Brief] = []
    for name in scope.own_names():
        try:
            text, type_name = display.brief(scope.look_up(name), _limit(request))
        except Exception as error:  # One unreadable array must not hide the other variables.
            text, type_name = f"<{describe(error)}>", ""
        briefs.append({"name": name, "text": text, "type": type_name})
    is_present = scope.past is not None and scope.past.has_read_present
    return {"variables": briefs, "is_later": scope.is_later, "is_present": is_present}


def _inspect(context: Context, request: messages.Inspect) -> messages.Rows:
    scope = Scope(context, request["scope"])
    if "names" in request:
        return rows.variable_rows(scope.own_names(), scope.look_up, request)
    value = _value(syntax.parse_expression(request["expression"]), scope)
    return rows.value_rows(value, request, _limit(request), scope.decoder.made_view)


def _complete(context: Context, request: messages.Complete) -> Completions:
    scope = Scope(context, request["scope"])
    owner, dot, start = request["text"].rpartition(".")
    if not dot:
        names = scope.all_names() | set(keyword.kwlist)
    else:
        first, *rest = owner.split(".")
        try:
            names = set(dir(functools.reduce(getattr, rest, scope[first])))
        except Exception:
            names = set()
    wanted = (name for name in names if name.startswith(start) and (start or name[0] != "_"))
    return {"matches": sorted(owner + dot + name for name in wanted)}


def _condition(context: Context, request: messages.Condition) -> messages.CompiledCondition:
    from pkdb.conditions import bytecode, folding, guards, parser, ranges

    scope, names = Scope(context, request["scope"]), frozenset(request["kernel_names"])

    def value_of(term: Node) -> object:
        if term.text in context.terms and context.terms[term.text]["kind"] == "host":
            return object()
        value = rewriting.evaluate(_use_terms(copy.deepcopy(term.source), scope, names), scope)
        if type(value) is Proxy and (plain := context.host.compute(constant, value)) is not None:
            return scope.decoder.decode(plain, term.text)
        return value

    with contextlib.redirect_stdout(io.StringIO()):
        tree = folding.fold(parser.parse(request["expression"], names), value_of)
    if "arithmetic" in request["scope"]:
        tree = guards.guard(tree, request["scope"]["arithmetic"], request.get("dtypes", {}))
    code, obstacle = bytecode.emit(tree, request["numbered_names"])
    return {"code": code, "obstacle": obstacle, "ranges": ranges.ranges(tree)}


def answer(context: Context, request: messages.Request) -> Mapping[str, object]:
    match request["type"]:
        case "evaluate":
            return _evaluate(context, request)
        case "execute":
            return _execute(context, request)
        case "variables":
            return _variables(context, request)
        case "inspect":
            return _inspect(context, request)
        case "complete":
            return _complete(context, request)
        case "condition":
            return _condition(context, request)
    raise Refusal(f"the evaluator has no request '{request['type']}'")
