#pragma once

#include "onnx/operator.hpp"

// Attributes that name a mode or a type. Each is declared once, so that its importer reads the same
// list by which a model is refused at load.

namespace tenon::onnx {

/// An attribute that is one of some words.
struct Choice {
  /// The position of the node's word.
  size_t of(const NodeAttributes& node) const;
  std::string refusal(const NodeAttributes& node) const;

  std::string_view attribute;
  std::string_view words;  ///< Between spaces; a '|' joins the spellings of one.
  size_t fallback = 0;     ///< The position of the default.
};

/// An attribute that is an integer from `lowest` to `highest`.
struct NumberChoice {
  int64_t of(const NodeAttributes& node) const { return node.integer(attribute, fallback); }
  std::string refusal(const NodeAttributes& node) const;

  std::string_view attribute;
  int64_t lowest = 0;
  int64_t highest = 0;
  int64_t fallback = 0;
};

/// An attribute that names an element type.
struct TypeChoice {
  /// The dtype that the node names, if it names one.
  std::optional<DType> of(const NodeAttributes& node) const;
  std::string refusal(const NodeAttributes& node) const;

  std::string_view attribute;
  bool (*accepts)(DType) = nullptr;  ///< Null if any of Tenon's dtypes will do.
  bool takes_narrow = false;         ///< Narrow integers count as the bytes that hold them.
};

/// For Traits::refusal: what these attributes of a node name and Tenon lacks.
template <const auto&... choices>
std::string refuse_others(const NodeAttributes& node) {
  std::string all;
  for (const std::string& refusal : {choices.refusal(node)...}) {
    if (!refusal.empty()) all += (all.empty() ? "with " : " and ") + refusal;
  }
  return all;
}

}  // namespace tenon::onnx
