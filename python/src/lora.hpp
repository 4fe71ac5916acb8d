#pragma once

#include "src/bindings.hpp"
#include "tenon/lora.hpp"

// For the bindings of models that take an adapter.

namespace tenon::python {

/// A list of the fields of each tenon.LinearLayer.
nb::object describe_linear_layers(const std::vector<LinearLayer>& layers);

/// The next argument, which may be None.
std::optional<Lora> next_adapter(Arguments& in);
Generator* next_generator_or_null(Arguments& in);

}  // namespace tenon::python
