"""Reads the enums, structs and exported functions of the operators' headers."""

import re
from dataclasses import dataclass, field
from pathlib import Path

DECLARATION = re.compile(
    r"(?P<doc>(?:^///.*\n)*)^(?:"
    r"enum class (?P<enum>\w+)[^{]*\{(?P<values>[^}]*)\};"
    r"|struct (?P<struct>\w+) \{\n(?P<fields>(?:.*\n)*?)\};"
    r"|TENON_API (?P<result>[\w:<>]+)\s+(?P<function>\w+)\((?P<parameters>[^;]*)\);)",
    re.MULTILINE,
)
FIELD = re.compile(r"((?:^ +///[^<].*\n)*)^ +([^/\n;]+);(?: +///< (.*))?", re.MULTILINE)
VARIABLE = re.compile(r"(?:const )?(.+?)&? (\w+)(?: = (.+))?")


@dataclass
class Variable:
    """A parameter or a field. The type has no const and no reference."""

    type: str
    name: str
    default: str | None
    doc: str = ""


@dataclass
class Function:
    name: str
    result: str
    parameters: list[Variable]
    doc: str
    without_generator: list[str] | None = None
    """If the generator is optional, the parameters of the overload that has none."""


@dataclass
class Interface:
    headers: list[str] = field(default_factory=list)
    enums: dict[str, list[str]] = field(default_factory=dict)
    structs: dict[str, list[Variable]] = field(default_factory=dict)
    functions: dict[str, Function] = field(default_factory=dict)


def comment_text(comment: str) -> str:
    return "\n".join(line.strip().removeprefix("///").strip() for line in comment.splitlines())


def parse_variable(text: str, doc: str = "") -> Variable:
    match = VARIABLE.fullmatch(" ".join(text.split()))
    if match is None:
        raise ValueError(f"cannot read the declaration '{text}'")
    return Variable(match[1], match[2], match[3], " ".join(doc.split()))


def parse_function(match: re.Match[str]) -> Function:
    texts = re.split(r",(?![^{<]*[}>])", match["parameters"])
    parameters = [parse_variable(text) for text in texts if text]
    return Function(match["function"], match["result"], parameters, comment_text(match["doc"]))


def merge_overloads(first: Function, second: Function) -> Function:
    """Keeps the longer of two overloads; what the shorter lacks becomes optional."""
    shorter, longer = sorted((second, first), key=lambda function: len(function.parameters))
    shared = {parameter.name for parameter in shorter.parameters}
    for parameter in longer.parameters:
        if parameter.name not in shared:
            parameter.default = parameter.default or "{}"
    if any(each.type == "Generator" and each.name not in shared for each in longer.parameters):
        longer.without_generator = [parameter.name for parameter in shorter.parameters]
        longer.doc = f"{shorter.doc}\n\n{longer.doc}"
    else:
        longer.doc = first.doc
    return longer


def read_interface(include: Path) -> Interface:
    """Reads every header of `include`/tenon/ops."""
    interface = Interface()
    for header in sorted(include.glob("tenon/ops/*.hpp")):
        interface.headers.append(header.relative_to(include).as_posix())
        for match in DECLARATION.finditer(header.read_text(encoding="utf-8")):
            if match["enum"]:
                values = re.sub(r"//.*", "", match["values"])
                interface.enums[match["enum"]] = re.findall(r"\w+", values)
            elif match["struct"]:
                interface.structs[match["struct"]] = [
                    parse_variable(text, comment_text(above) or beside)
                    for above, text, beside in FIELD.findall(match["fields"])
                ]
            else:
                function = parse_function(match)
                if function.name in interface.functions:
                    function = merge_overloads(interface.functions[function.name], function)
                interface.functions[function.name] = function
    return interface
