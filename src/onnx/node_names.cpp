#include "onnx/node_names.hpp"

#include <sstream>

#include "onnx/messages.hpp"

namespace tenon::onnx {

std::set<std::string> nodes_kept_in_f32(const std::vector<std::string>& nodes,
                                        const std::vector<std::string>& keep_f32) {
  std::set<std::string> kept;
  const auto keep = [&](const std::string& name) {
    bool is_found = false;
    for (const std::string& node : nodes) {
      if (name.empty() || (node != name && !node.starts_with(name + "/"))) continue;
      kept.insert(node);
      is_found = true;
    }
    return is_found;
  };
  for (const std::string& name : keep_f32) {
    if (keep(name)) continue;
    std::istringstream parts(name + "+");
    for (std::string part; std::getline(parts, part, '+');) {
      if (!keep(part)) fail({"keep_f32: the model has no node named ", quote(part)});
    }
  }
  return kept;
}

}  // namespace tenon::onnx
