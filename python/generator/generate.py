"""Writes the binding and the typed module tenon.ops for every function in include/tenon/ops."""

import argparse
import sys
import textwrap
from pathlib import Path

from headers import Function, Interface, Variable, read_interface
from signatures import WRITTEN_ARRAYS, Leaf, Signature, signature_of

INCLUDE = Path(__file__).resolve().parents[2] / "include"
NOTICE = "Generated from include/tenon/ops by python/generator/generate.py."

PYTHON_HEAD = f'''"""The eager operators. {NOTICE}"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from tenon._keywords import chosen_axes, generator_of, reduction_of
from tenon._native import operators as _operators

if TYPE_CHECKING:
    from tenon._array import NDArray
    from tenon._creation import Generator
    from tenon._dtypes import DTypeLike
    from tenon._types import ArrayLike, Integers, Request
'''
ONE_OUTPUT = ["*", "out: ArrayLike | None = None", 'request: Request = "write"']
MANY_OUTPUTS = [
    "*",
    "out: Sequence[ArrayLike | None] | None = None",
    'request: Request | Sequence[Request] = "write"',
]
RESULTS = {"NDArray": "NDArray", "Arrays": "list[NDArray]", "bool": "bool", "void": "None"}


def quoted(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def cpp_declaration(parameter: Variable) -> list[str]:
    if parameter.type in ("Operand", "Generator"):
        return []
    return [f"{parameter.type.removesuffix('_view')} {parameter.name}{{}};"]


def cpp_read(interface: Interface, function: Function, leaf: Leaf) -> str:
    kind, name = leaf.variable.type, f'"{leaf.name}"'
    if kind == "Operand":
        return f"const Operand {leaf.path} = next_operand(in, {name});"
    if kind == "Generator" and function.without_generator:
        # It may be None as long as the numbers that come with it are 0.
        others = {*function.without_generator, leaf.path}
        zeros = [f"{each.name} == 0" for each in function.parameters if each.name not in others]
        return (
            f"const nb::handle given = in.take({name});\n"
            f"const bool draws = !({' && '.join(['given.is_none()', *zeros])});\n"
            f"auto* const {leaf.path} = draws ? &in.object<Generator>(given) : nullptr;"
        )
    if kind == "Generator":
        return f"auto& {leaf.path} = in.object<Generator>({name});"
    if kind == "NDArray" and leaf.name in WRITTEN_ARRAYS:
        return f"{leaf.path} = in.destination(in.take({name}));"
    if kind in interface.enums:
        return f"{leaf.path} = {kind}(in.choice({name}, {{{quoted(interface.enums[kind])}}}));"
    return f"in.read({name}, {leaf.path});"


def cpp_call(function: Function) -> str:
    def call(arguments: list[str]) -> str:
        return f"tenon::{function.name}({', '.join(arguments)})"

    if not function.without_generator:
        return call([each.name for each in function.parameters])
    drawing = call(["*" * (each.type == "Generator") + each.name for each in function.parameters])
    return f"draws ? {drawing} : {call(function.without_generator)}"


def cpp_function(interface: Interface, signature: Signature) -> str:
    function = signature.function
    lines = [line for each in function.parameters for line in cpp_declaration(each)]
    lines += [cpp_read(interface, function, each.leaf) for each in signature.parameters]
    if signature.outputs:
        places = ", ".join(f"&{leaf.path}" for leaf in signature.outputs)
        lines.append(f"in.read_outputs({{{places}}});")
    call = cpp_call(function)
    if signature.results:
        arrays = ", ".join(leaf.path for leaf in signature.results)
        lines.append(f"const auto result = unlocked([&] {{ return {call}; }});")
        lines.append(f"return to_python(Arrays{{{arrays}}});")
    elif function.result == "bool":
        lines.append(f"return nb::object(nb::bool_(unlocked([&] {{ return {call}; }})));")
    else:
        lines.append(f"return compute([&] {{ return {call}; }});")
    body = textwrap.indent("\n".join(lines), "    ")
    return f'  define(module, "{function.name}", [](Arguments& in) {{\n{body}\n  }});\n'


def cpp_source(interface: Interface, signatures: list[Signature]) -> str:
    includes = "".join(f'#include "{name}"\n' for name in ["src/bindings.hpp", *interface.headers])
    body = "".join(cpp_function(interface, signature) for signature in signatures)
    head = "void tenon::python::bind_operators(nb::module_& module)"
    return f"// {NOTICE}\n\n{includes}\n{head} {{\n{body}}}\n"


def docstring(signature: Signature) -> str:
    leaves = [each.leaf for each in signature.parameters]
    notes = [f"{leaf.name}: {leaf.variable.doc}" for leaf in leaves if leaf.variable.doc]
    if len(signature.outputs) > 1:
        notes.append(f"out, request: For {', '.join(leaf.name for leaf in signature.outputs)}.")
    text = "\n\n".join(filter(None, [signature.function.doc, "\n".join(notes)]))
    return 'r"""' + text.replace("`{}`", "None") + ('\n"""' if "\n" in text else '"""')


def numpy_keywords(signature: Signature) -> tuple[list[str], str]:
    """Gives the parameters that have NumPy's names, and the statement that reads them."""
    optional = {each.leaf.name for each in signature.parameters if each.default}
    axis = "axis: Integers | None = None"
    if {"axes", "keep_dims"} <= optional:
        statement = "x, axes, keep_dims = reduction_of(x, axes, keep_dims, axis, keepdims)"
        guarded = f"if axis is not None or keepdims is not None:\n    {statement}\n"
        return [axis, "keepdims: bool | None = None"], guarded
    if "axes" in optional:
        return [axis], "if axis is not None:\n    axes = chosen_axes(axes, axis)\n"
    return [], ""


def python_function(signature: Signature) -> str:
    function = signature.function
    arguments = [each.leaf.name for each in signature.parameters]
    parameters = [
        f"{each.leaf.name}: {each.annotation}" + (f" = {each.default}" if each.default else "")
        for each in signature.parameters
    ]
    if signature.outputs:
        arguments += ["out", "request"]
        parameters += ONE_OUTPUT if len(signature.outputs) == 1 else MANY_OUTPUTS
    keywords, preamble = numpy_keywords(signature)
    parameters += ["*", *keywords] if keywords and "*" not in parameters else keywords
    arguments = ["generator_of(seed)" if name == "seed" else name for name in arguments]
    result = RESULTS.get(function.result, function.result)
    call = f"_operators.{function.name}({', '.join(arguments)})"
    if signature.results:
        body = f"return {result}(*{call})"
    else:
        body = call if result == "None" else f"result: {result} = {call}\nreturn result"
    head = "".join(f"    {parameter},\n" for parameter in parameters)
    body = textwrap.indent(f"{docstring(signature)}\n{preamble}{body}", "    ")
    return f"def {function.name}(\n{head}) -> {result}:\n{body}\n"


def python_source(interface: Interface, signatures: list[Signature]) -> str:
    results = {each.function.result: each.results for each in signatures if each.results}
    names = [*results, *(each.function.name for each in signatures)]
    enums = [f"{name} = Literal[{quoted(values)}]\n" for name, values in interface.enums.items()]
    classes = [
        f"class {name}(NamedTuple):\n"
        + "".join(f"    {leaf.variable.name}: NDArray\n" for leaf in leaves)
        for name, leaves in results.items()
    ]
    exported = "__all__ = [\n" + "".join(f'    "{name}",\n' for name in sorted(names)) + "]\n"
    functions = map(python_function, signatures)
    return "\n\n".join([PYTHON_HEAD, exported, "".join(enums), *classes, *functions])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpp", type=Path, help="where the binding goes")
    parser.add_argument("--python", type=Path, help="where the module goes")
    options = parser.parse_args()

    interface = read_interface(INCLUDE)
    signatures = []
    for function in interface.functions.values():
        try:
            signatures.append(signature_of(interface, function))
        except ValueError as reason:
            # The build goes on; tests/python/test_operators.py fails.
            print(f"warning: Python will lack {function.name}: {reason}", file=sys.stderr)
    for path, source in ((options.cpp, cpp_source), (options.python, python_source)):
        if path:
            path.write_text(source(interface, signatures), encoding="utf-8")


if __name__ == "__main__":
    main()
