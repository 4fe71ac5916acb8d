#pragma once

#include "fuzz/target.hpp"

namespace tenon::fuzz {

/// Changes one field of an ONNX model, so that the file still parses and the importer must judge
/// it.
std::string change_model(std::string bytes, Random& random);

}  // namespace tenon::fuzz
