#include <optional>

#include "c_api/arrays.hpp"
#include "c_api/options.hpp"
#include "tenon/autograd.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

thread_local std::optional<NoGrad> no_grad;
thread_local size_t no_grad_depth = 0;

}  // namespace

tenon_status tenon_array_set_requires_grad(tenon_array* array, int32_t required) {
  return guard(__func__, [&] { not_null(array, "array")->value.set_requires_grad(required != 0); });
}

tenon_status tenon_array_requires_grad(const tenon_array* array, int32_t* required) {
  return guard(__func__,
               [&] { *not_null(required, "required") = array_in(array).requires_grad() ? 1 : 0; });
}

tenon_status tenon_array_detach(const tenon_array* array, tenon_array** result) {
  return guard(__func__, [&] { give(array_in(array).detach(), result); });
}

tenon_status tenon_grad(const tenon_array* output, const tenon_array* output_gradient,
                        tenon_array* const* inputs, size_t count, const tenon_options* options,
                        tenon_array** gradients) {
  return guard(__func__, [&] {
    GradOptions chosen{output_gradient != nullptr ? output_gradient->value : NDArray()};
    OptionReader reader(options);
    reader.read("keep_graph", chosen.keep_graph);
    reader.finish();
    OutputList list(gradients, count);
    for (size_t i = 0; i < count; ++i) {
      if (list.given(i).defined()) chosen.accumulate_into.push_back(list.given(i));
    }
    if (!chosen.accumulate_into.empty() && chosen.accumulate_into.size() != count)
      throw InvalidArgument("the entries of gradients must all be NULL, or all be arrays");
    const Arrays results =
        grad(not_null(output, "output")->value, arrays_in(inputs, count, "inputs"), chosen);
    for (size_t i = 0; i < count; ++i) list.deliver(i, results[i]);
  });
}

tenon_status tenon_no_grad_begin(void) {
  return guard(__func__, [] {
    if (no_grad_depth++ == 0) no_grad.emplace();
  });
}

tenon_status tenon_no_grad_end(void) {
  return guard(__func__, [] {
    if (no_grad_depth == 0) throw InvalidArgument("this thread has not called tenon_no_grad_begin");
    if (--no_grad_depth == 0) no_grad.reset();
  });
}
