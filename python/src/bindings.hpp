#pragma once

#include "src/arguments.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/registry.hpp"

// The parts of tenon._native. python/tenon/_native.pyi lists their functions, and the package's
// other modules give those their keywords, defaults and documentation.

namespace tenon::python {

void bind_arrays(nb::module_& module);
void bind_compile(nb::module_& module);
void bind_decoders(nb::module_& module);
void bind_exchange(nb::module_& module);
void bind_files(nb::module_& module);
void bind_indexing(nb::module_& module);
void bind_lora(nb::module_& module);
void bind_models(nb::module_& module);
void bind_observers(nb::module_& module);
void bind_registry(nb::module_& module);
void bind_sized(nb::module_& module);
void bind_system(nb::module_& module);
void bind_training(nb::module_& module);
void bind_tuning(nb::module_& module);

/// Generated from include/tenon/ops.
void bind_operators(nb::module_& module);

/// The next argument, which is an array or a number.
Operand next_operand(Arguments& in, const char* name);

/// A list of pairs of a shape and a dtype.
nb::object describe_specs(const std::vector<ArraySpec>& specs);

/// A list of `describe(item)` for each of `items`.
template <class Items, class Function>
nb::object list_of(const Items& items, const Function& describe) {
  nb::list list;
  for (const auto& item : items) list.append(describe(item));
  return list;
}

inline nb::object list_of(const std::vector<std::string>& texts) {
  return list_of(texts, [](std::string_view text) { return to_python(text); });
}

}  // namespace tenon::python
