#pragma once

#include <set>
#include <string>
#include <vector>

namespace tenon::onnx {

/// The nodes that `keep_f32` names. An entry is a node's name, the part of it before some '/', or
/// several such joined by '+'. Throws if one fits no node.
std::set<std::string> nodes_kept_in_f32(const std::vector<std::string>& nodes,
                                        const std::vector<std::string>& keep_f32);

}  // namespace tenon::onnx
