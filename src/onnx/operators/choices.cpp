#include "onnx/operators/choices.hpp"

#include <algorithm>

#include "onnx/element_types.hpp"

namespace tenon::onnx {
namespace {

std::optional<size_t> position_of(std::string_view word, std::string_view words) {
  for (size_t start = 0, position = 0; start <= words.size();) {
    const size_t end = std::min(words.find_first_of(" |", start), words.size());
    if (words.substr(start, end - start) == word) return position;
    if (end < words.size() && words[end] == ' ') ++position;
    start = end + 1;
  }
  return std::nullopt;
}

// An attribute of another kind is a mistake, which its importer reports.
bool has(const NodeAttributes& node, std::string_view name, AttributeValue::Kind kind) {
  return node.has_attribute(name) && node.find(name)->kind == kind;
}

}  // namespace

size_t Choice::of(const NodeAttributes& node) const {
  if (!node.has_attribute(attribute)) return fallback;
  if (const auto position = position_of(node.text(attribute), words)) return *position;
  fail<Unsupported>({"Tenon does not support ", refusal(node)});
}

std::string Choice::refusal(const NodeAttributes& node) const {
  if (!has(node, attribute, AttributeValue::string)) return {};
  const std::string_view word = node.text(attribute);
  return position_of(word, words) ? "" : text({attribute, " ", quote(word)});
}

std::string NumberChoice::refusal(const NodeAttributes& node) const {
  if (!has(node, attribute, AttributeValue::integer)) return {};
  const int64_t number = of(node);
  return number >= lowest && number <= highest ? "" : text({attribute, " ", number});
}

std::optional<DType> TypeChoice::of(const NodeAttributes& node) const {
  const int64_t type = node.integer(attribute, 0);
  if (const std::optional<NarrowType> narrow = find_narrow_type(type); narrow && takes_narrow)
    return narrow->held;
  return type == 0 ? std::nullopt : std::optional(to_dtype(type));
}

std::string TypeChoice::refusal(const NodeAttributes& node) const {
  if (!has(node, attribute, AttributeValue::integer)) return {};
  const int64_t type = node.integer(attribute);
  if (takes_narrow && find_narrow_type(type)) return {};
  const std::optional<DType> dtype = find_dtype(type);
  const bool is_known = type == 0 || (dtype && (accepts == nullptr || accepts(*dtype)));
  return is_known ? "" : text({attribute, " ", element_type_name(type)});
}

}  // namespace tenon::onnx
