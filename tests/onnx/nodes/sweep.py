"""Makes cases of rows, one for each version of the operator, dtype and size."""

import importlib
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from table import DTYPES, F32, As, Fed, N, Row, Swept

OLDEST_OPSET = 6
MICROSOFT = "com.microsoft"

SCHEMAS = defaultdict(list)
for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
    if not schema.domain:
        SCHEMAS[schema.name].append(schema)

ROWS = [
    row
    for path in sorted(Path(__file__).with_name("rows").glob("*.py"))
    for row in importlib.import_module(f"rows.{path.stem}").rows()
]


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)


def declared(name, array):
    return helper.make_tensor_value_info(name, element_type(array.dtype), array.shape)


def model_of(nodes, feeds, weights, outputs, opset):
    graph = helper.make_graph(
        nodes,
        "case",
        [declared(name, array) for name, array in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


@dataclass
class Case:
    row: Row
    number: int
    opset: int
    dtype: np.dtype
    n: int

    def __str__(self):
        return f"{self.row.operator}-{self.opset} row {self.number} {self.dtype} N={self.n}"

    @cached_property
    def inputs(self):
        """Pairs of an array, or None, and whether it is fed."""
        random = np.random.default_rng(zlib.crc32(f"{self.row.operator}{self.number}".encode()))

        def made(value, dtype):
            if callable(value):
                return made(value(self.n, dtype), dtype)
            if isinstance(value, As):
                return made(value.input, value.dtype)
            if isinstance(value, Swept):
                return np.asarray(value.array(self.n, dtype, random)), value.is_fed
            if isinstance(value, Fed):
                return np.asarray(value.array), True
            if value is None:
                return None, False
            is_array = isinstance(value, np.ndarray | np.generic)
            return np.asarray(value, None if is_array else np.int64), False

        return [made(value, self.dtype) for value in self.row.inputs]

    def parts(self, convert=lambda array: array):
        """The node, its feeds and its initializers."""
        names, feeds, weights = [], {}, {}
        for index, (array, is_fed) in enumerate(self.inputs):
            names.append("" if array is None else f"x{index}")
            if array is not None:
                (feeds if is_fed else weights)[names[-1]] = convert(array)
        domain, _, operator = self.row.operator.rpartition(".")
        outputs = [f"y{index}" for index in range(self.row.outputs)]
        node = helper.make_node(operator, names, outputs, domain=domain, **self.row.attributes)
        return node, feeds, weights

    def model(self, convert=lambda array: array):
        """The model, and its feeds."""
        node, feeds, weights = self.parts(convert)
        return model_of([node], feeds, weights, node.output, self.opset), feeds


def versions_of(operator):
    """Each schema of an operator, with the supported opsets at which it is in force."""
    schemas = SCHEMAS[operator]
    ends = [schema.since_version for schema in schemas[1:]] + [onnx.defs.onnx_opset_version() + 1]
    return [
        (range(max(schema.since_version, OLDEST_OPSET), end), schema)
        for schema, end in zip(schemas, ends, strict=True)
        if end > OLDEST_OPSET
    ]


def allowed_dtypes(schema, position):
    parameter = schema.inputs[min(position, len(schema.inputs) - 1)]
    names = {
        f"tensor({onnx.TensorProto.DataType.Name(element_type(d)).lower()})": d for d in DTYPES
    }
    return [dtype for name, dtype in names.items() if name in parameter.types]


def dtypes_of(row, schema):
    swept = [index for index, value in enumerate(row.inputs) if isinstance(value, Swept)]
    if schema is None or not swept:
        return [F32] if row.dtypes == DTYPES else list(row.dtypes)
    return [dtype for dtype in allowed_dtypes(schema, swept[0]) if dtype in row.dtypes]


def has_size(value):
    value = value.input if isinstance(value, As) else value
    return callable(value) or N in getattr(value, "shape", ())


def cases_of(row, number):
    """Every dtype and size at the newest version that allows the dtype.

    Each older version has one dtype, at its first and last opset.
    """
    versions = versions_of(row.operator) if SCHEMAS[row.operator] else [([21], None)]
    sizes = row.sizes if any(map(has_size, row.inputs)) else row.sizes[:1]
    seen = set()
    for in_force, schema in reversed(versions):
        opsets = [opset for opset in in_force if row.since <= opset <= row.until]
        dtypes = dtypes_of(row, schema) if opsets else []
        if dtypes and len(opsets) > 1 and schema is not versions[-1][1]:
            yield Case(row, number, opsets[-1], dtypes[0], sizes[0])
        for dtype in dtypes:
            if dtype == dtypes[0] or dtype not in seen:
                yield from (Case(row, number, opsets[0], dtype, n) for n in sizes)
        seen.update(dtypes)


def cases(operator):
    rows = [row for row in ROWS if row.operator == operator]
    return [case for number, row in enumerate(rows) for case in cases_of(row, number)]


OPERATORS = sorted({row.operator for row in ROWS})
