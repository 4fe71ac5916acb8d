"""Turns a C++ operator's parameters into Python's: the fields of its options become keywords."""

from collections.abc import Iterator
from dataclasses import dataclass

from headers import Function, Interface, Variable

# Each C++ type's annotation, and its value-initialised default.
TYPES = {
    "NDArray": ("ArrayLike", "None"),
    "Operand": ("ArrayLike", "None"),
    "Arrays": ("Sequence[ArrayLike]", "()"),
    "Dims": ("Integers", "()"),
    "Shape": ("Integers", "()"),
    "DType": ("DTypeLike", '"f32"'),
    "Generator": ("Generator", "None"),
    "bool": ("bool", "False"),
    "int": ("int", "0"),
    "int64_t": ("int", "0"),
    "double": ("float", "0"),
    "std::string_view": ("str", '""'),
    "std::optional<DType>": ("DTypeLike", "None"),
    "std::optional<double>": ("float | None", "None"),
    "std::optional<int64_t>": ("int | None", "None"),
    "std::vector<double>": ("float | Sequence[float]", "()"),
    "std::vector<int64_t>": ("Sequence[int]", "()"),
}

# The arrays that may be undefined even where C++ gives them no default.
OPTIONAL_ARRAYS = {"scale", "bias", "mask", "running_mean", "running_variance", "velocity"}

# The arrays that an operator changes in place, and for which a copy will therefore not do.
WRITTEN_ARRAYS = {
    "running_mean",
    "running_variance",
    "cache",
    "parameter",
    "velocity",
    "first_moment",
    "second_moment",
}


@dataclass
class Leaf:
    """A variable that is not a struct, by its Python name and its C++ expression."""

    name: str
    path: str
    variable: Variable
    is_field: bool


@dataclass
class Parameter:
    leaf: Leaf
    annotation: str
    default: str | None


@dataclass
class Signature:
    function: Function
    parameters: list[Parameter]
    outputs: list[Leaf]
    results: list[Leaf]  # The arrays of a result that is a struct.


def leaves(interface: Interface, variable: Variable, *outer: str) -> Iterator[Leaf]:
    """Flattens structs: `options.crop.start` is named `crop_start`."""
    path = (*outer, variable.name)
    if variable.type not in interface.structs:
        yield Leaf("_".join(path[1:] or path), ".".join(path), variable, bool(outer))
    for member in interface.structs.get(variable.type, []):
        yield from leaves(interface, member, *path)


def python_value(text: str) -> str:
    if "::" in text:
        return f'"{text.rpartition("::")[2]}"'
    if text.startswith("{"):
        return f"({text[1:-1]},)"
    return {"true": "True", "false": "False"}.get(text, text)


def parameter_of(interface: Interface, leaf: Leaf) -> Parameter:
    variable = leaf.variable
    if variable.type in interface.enums:
        annotation, empty = variable.type, f'"{interface.enums[variable.type][0]}"'
    elif variable.type in TYPES:
        annotation, empty = TYPES[variable.type]
    else:
        raise ValueError(f"{leaf.path} has the type {variable.type}, which TYPES lacks")
    if variable.type == "Generator" and leaf.name == "seed":
        annotation = "int | Generator"
    is_optional = leaf.is_field or (variable.type == "NDArray" and leaf.name in OPTIONAL_ARRAYS)
    if variable.default not in (None, "{}", "std::nullopt"):
        return Parameter(leaf, annotation, python_value(str(variable.default)))
    if variable.default is None and not is_optional:
        return Parameter(leaf, annotation, None)
    if empty == "None" and not annotation.endswith(("None", "DTypeLike")):
        annotation += " | None"
    return Parameter(leaf, annotation, empty)


def signature_of(interface: Interface, function: Function) -> Signature:
    """Raises ValueError for a function that Python cannot express."""
    every = [leaf for each in function.parameters for leaf in leaves(interface, each)]
    outputs = [leaf for leaf in every if leaf.variable.type == "Output"]
    parameters = [parameter_of(interface, leaf) for leaf in every if leaf not in outputs]
    required = [index for index, each in enumerate(parameters) if each.default is None]
    for parameter in parameters[: max(required, default=0)]:
        parameter.default = None
    if len({each.leaf.name for each in parameters}) < len(parameters):
        raise ValueError("two of its parameters and options share a name")

    results = []
    if function.result not in ("NDArray", "Arrays", "bool", "void"):
        results = list(leaves(interface, Variable(function.result, "result", None)))
        if any(leaf.variable.type != "NDArray" for leaf in results):
            raise ValueError(f"its result {function.result} is not made of arrays")
    return Signature(function, parameters, outputs, results)
