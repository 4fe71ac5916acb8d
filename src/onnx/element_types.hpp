#pragma once

#include <optional>
#include <string>

#include "tenon/dtype.hpp"

namespace tenon::onnx {

/// The dtype for one of ONNX's element types, if Tenon has it.
std::optional<DType> find_dtype(int64_t type);
/// As above; throws Unsupported if it has not.
DType to_dtype(int64_t type);
/// ONNX's number for a dtype.
int element_type(DType dtype);
/// Tenon's name for the type if it has one, else ONNX's.
std::string element_type_name(int64_t type);

}  // namespace tenon::onnx
