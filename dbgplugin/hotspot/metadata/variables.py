"""The names and types of a method's arguments and local variables."""

from __future__ import annotations

import re

from dbgplugin.hotspot.jvm import Jvm
from dbgplugin.hotspot.layout import vm
from dbgplugin.hotspot.metadata.methods import ACC_STATIC, Method
from dbgplugin.model.records import NamedTuple

_TYPE = re.compile(r"\[*(?:L[^;]*;|[A-Z])")
_ANNOTATIONS = ("method_annotations", "parameter_annotations", "type_annotations", "default_annotations")
# The tables that lie between a ConstMethod's local variables and its end, last first. Each ends with its length.
_LATER_TABLES = (
    ("method_parameters", vm.PARAMETER),
    ("checked_exceptions", vm.CHECKED_EXCEPTION),
    ("exception_table", vm.EXCEPTION_HANDLER),
)


class Variable(NamedTuple):
    slot: int
    name: str
    signature: str


def variables_at(jvm: Jvm, method: Method, bci: int | None) -> list[Variable]:
    """Lists the variables in scope, in slot order.

    Without `javac -g`, or without a bci, only the arguments are known.
    """
    table = _table(jvm, method)
    if table is None or method.is_native:
        return arguments_of(method)
    in_scope = {variable.slot: variable for scope, variable in table if max(bci or 0, 0) in scope}
    return sorted(in_scope.values())


def parameter_types(signature: str) -> list[str]:
    return _TYPE.findall(signature[1:].rpartition(")")[0])


def arguments_of(method: Method) -> list[Variable]:
    arguments = [] if method.access_flags & ACC_STATIC else [Variable(0, "this", "Ljava/lang/Object;")]
    slot = len(arguments)
    for index, signature in enumerate(parameter_types(method.signature)):
        arguments.append(Variable(slot, f"arg{index}", signature))
        slot += 2 if signature in ("J", "D") else 1
    return arguments


def _table(jvm: Jvm, method: Method) -> list[tuple[range, Variable]] | None:
    structs, memory = jvm.structs, jvm.memory
    flags = structs.field(vm.CONST_METHOD_FLAGS)(method.const_method)

    def has(part: str) -> bool:
        return bool(flags & structs.constant(vm.METHOD_HAS[part]))

    if not has("localvariable_table"):
        return None
    words = structs.field(vm.CONST_METHOD_WORDS)(method.const_method) - sum(map(has, _ANNOTATIONS))
    end = method.const_method + words * memory.word_size - (2 if has("generic_signature") else 0)
    for part, element in _LATER_TABLES:
        if has(part):
            end -= 2 + memory.u16(end - 2) * structs.size_of(element)
    size = structs.size_of(vm.VARIABLE)
    start, length, name, signature, slot = map(structs.field, vm.VARIABLE_COLUMNS)
    pool, text = method.constant_pool, jvm.methods.pool_symbol
    return [
        (
            range(start(row), start(row) + length(row)),
            Variable(slot(row), text(pool, name(row)), text(pool, signature(row))),
        )
        for row in range(end - 2 - memory.u16(end - 2) * size, end - 2, size)
    ]
