#include "core/cut.hpp"

#include <algorithm>
#include <iterator>

namespace tenon {
namespace {

using Node = std::weak_ptr<const GradientNode>;
using Nodes = std::vector<Node>;

}  // namespace

Cut::Cut(Nodes nodes) {
  std::erase_if(nodes, [](const Node& node) { return node.expired(); });
  std::ranges::sort(nodes, std::owner_less<>());
  if (!nodes.empty()) nodes_ = std::make_shared<const Nodes>(std::move(nodes));
}

bool Cut::contains(const std::shared_ptr<const GradientNode>& node) const {
  return nodes_ && std::ranges::binary_search(*nodes_, Node(node), std::owner_less<>());
}

void Cut::prune() {
  if (nodes_) *this = Cut(*nodes_);
}

void Cut::join(const Cut& other) {
  if (!other || nodes_ == other.nodes_) return;
  if (!nodes_) {
    nodes_ = other.nodes_;
  } else if (!std::ranges::includes(*nodes_, *other.nodes_, std::owner_less<>())) {
    Nodes both;
    std::ranges::set_union(*nodes_, *other.nodes_, std::back_inserter(both), std::owner_less<>());
    *this = Cut(std::move(both));
  }
}

}  // namespace tenon
