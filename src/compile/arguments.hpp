#pragma once

#include <bitset>

#include "compile/outline.hpp"
#include "core/inline_vector.hpp"
#include "runtime/dispatch/signature.hpp"
#include "tenon/compile.hpp"

namespace tenon {

/// One call's inputs as they lie, and the key of the program that takes them.
struct Arguments {
  Arguments(const Arrays& given, const CompileOptions& options, bool passes_gradients);

  const Arrays& arrays;
  InlineVector<Elements> elements;
  ActiveSettings settings;
  Signature key;
  /// Whether gradients may pass through the call, and to which of the inputs.
  bool is_recorded;
  std::vector<size_t> tracked_inputs;
};

/// What a function sees of them while it is traced.
class TracedArguments {
 public:
  TracedArguments(const Arguments& arguments, const CompileOptions& options);

  /// Equal for calls that differ at most in open sizes.
  const Numbers& key() const { return key_; }
  /// Those sizes, in the order in which `placeholders` gives them to the graph.
  const Numbers& open_sizes() const { return open_sizes_; }

  const Arguments& call() const { return arguments_; }
  Arrays placeholders(Graph& graph) const;

 private:
  struct Role {
    std::bitset<max_rank> open_axes;
    bool is_static = false;
    bool holds_sizes = false;
  };

  const Arguments& arguments_;
  std::vector<Role> roles_;
  Numbers key_;
  Numbers open_sizes_;
};

}  // namespace tenon
