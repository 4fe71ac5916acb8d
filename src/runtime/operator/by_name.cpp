#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/operator/composed.hpp"
#include "tenon/registry.hpp"

namespace tenon {
namespace {

/// Null if the call is an operator's, or nothing has the name.
const ComposedFunction* find_function(std::string_view name, const Arrays& inputs = {}) {
  const Registry& registry = Registry::instance();
  const std::span<const ComposedFunction> all = registry.functions();
  const auto found = std::ranges::lower_bound(all, name, {}, [](const ComposedFunction& function) {
    return std::string_view(function.name);
  });
  if (found == all.end() || found->name != name) return nullptr;
  const bool takes = found->takes ? found->takes(inputs) : registry.look_up(name) == nullptr;
  return takes ? &*found : nullptr;
}

OperatorInfo info_of(const Registry::Entry& entry) {
  const Op& op = *entry.prototype;
  OperatorInfo info{.name = std::string(op.name()),
                    .inputs = op.names().inputs.all_marked(),
                    .outputs = op.names().outputs.all_marked(),
                    .attributes = op.attributes(),
                    .differentiable = op.is_differentiable()};
  for (const Backend backend : {Backend::onednn, Backend::native}) {
    if (std::ranges::count(entry.offers, backend, &Offer::backend) > 0) {
      info.backends.push_back(backend);
    }
  }
  if (!op.is_view()) info.backends.push_back(Backend::reference);
  return info;
}

/// Refuses an integer that the operator has stored in a double, and so changed. Those at the ends
/// of the range pass: they stand for no bound, and saturate on their way back.
void require_exact(const Op& op, const Attribute& given) {
  if (given.kind() != Attribute::Kind::integer || !rounds_in_double(given.integer())) return;
  const Attributes held = op.attributes();
  require(find_attribute(held, given.name()).kind() != Attribute::Kind::real ||
              std::fabs(given.real()) == 0x1p63,
          to_string(given), " would be rounded to f64; use where, minimum or maximum");
}

OpPointer configured(const Registry::Entry& entry, const Arrays& inputs,
                     const Attributes& attributes, const std::vector<sized::SizeAttribute>& sizes) {
  const std::shared_ptr<Op> op = entry.prototype->clone();
  try {
    for (const Attribute& attribute : attributes) {
      op->set(attribute);
      if (!inputs.empty() && inputs[0].defined() && is_wide_integer(inputs[0].dtype()))
        require_exact(*op, attribute);
    }
    for (const sized::SizeAttribute& attribute : sizes)
      op->set_sizes(attribute.name, attribute.sizes);
  } catch (...) {
    rethrow_within(op->name());
  }
  return op;
}

}  // namespace

std::vector<OperatorInfo> operators() {
  std::vector<OperatorInfo> all;
  for (const Registry::Entry* entry : Registry::instance().entries()) {
    if (!entry->prototype->traits().is_internal) all.push_back(info_of(*entry));
  }
  return all;
}

std::vector<OperatorInfo> composed_functions() {
  std::vector<OperatorInfo> all;
  for (const ComposedFunction& function : Registry::instance().functions()) {
    if (function.takes == nullptr) all.push_back(function.info());
  }
  return all;
}

OperatorInfo operator_info(std::string_view name) {
  if (const ComposedFunction* function = find_function(name)) return function->info();
  return info_of(Registry::instance().find(name));
}

Arrays call(std::string_view name, const Arrays& inputs, const Attributes& attributes,
            const std::vector<Output>& outputs) {
  if (const ComposedFunction* function = find_function(name, inputs))
    return function->call(inputs, attributes, outputs);
  return dispatch(*configured(Registry::instance().find(name), inputs, attributes, {}), inputs,
                  outputs);
}

Arrays sized::call(std::string_view name, const Arrays& inputs, const Attributes& attributes,
                   const std::vector<SizeAttribute>& sizes) {
  return dispatch(*configured(Registry::instance().find_built_in(name), inputs, attributes, sizes),
                  inputs);
}

}  // namespace tenon
