#include "tenon/compile.hpp"

#include "src/bindings.hpp"

namespace tenon::python {
namespace {

nb::object compile_function(Arguments& in) {
  const Compiled::Function trace = [owner = make_owner(in.take("function"))](const Arrays& inputs) {
    const Locked locked;
    const nb::object results =
        call_python(static_cast<PyObject*>(owner.get()), nb::make_tuple(to_python(inputs)));
    Arrays arrays;
    for (const nb::handle result : results) arrays.push_back(nb::cast<const NDArray&>(result));
    return arrays;
  };
  CompileOptions options;
  in.read("settings", options.settings);
  in.read("exact_nan", options.exact_nan);
  in.read("fuse", options.fuse);
  in.read("max_programs", options.max_programs);
  in.read("static_inputs", options.static_inputs);
  in.read("keep_f32", options.keep_f32);
  const auto open_inputs = in.next<std::vector<size_t>>("open_axes");
  const auto open_axes = in.next<std::vector<std::optional<int64_t>>>("open_axes");
  for (size_t i = 0; i < open_inputs.size(); ++i)
    options.open_axes.push_back({open_inputs[i], open_axes.at(i)});
  in.read("size_inputs", options.size_inputs);
  in.read("grow_in_place", options.grow_in_place);
  in.read("pass_gradients", options.pass_gradients);
  in.read("recompute", options.recompute);
  return nb::cast(Compiled(trace, options));
}

}  // namespace

void bind_compile(nb::module_& module) {
  nb::class_<Compiled>(module, "Compiled").def("programs", [](const Compiled& compiled) {
    return unlocked([&] { return compiled.programs(); });
  });
  module.def("is_traced", is_traced);
  module.def("follows_compiled_call", follows_compiled_call);
  define(module, "compile", compile_function);
  define(module, "run_compiled", [](Arguments& in) {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    const Arrays outputs = in.next_destinations("out");
    return compute([&] { return compiled.run(inputs, outputs); });
  });
  define(module, "prepare_compiled", [](Arguments& in) -> nb::object {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    const ProgramInfo info = unlocked([&] { return compiled.prepare(inputs); });
    return nb::make_tuple(describe_specs(info.outputs), info.steps, info.arena_bytes,
                          info.weight_bytes);
  });
  define(module, "trace_number", [](Arguments& in) -> nb::object {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    return nb::int_(unlocked([&] { return compiled.prepare(inputs).trace; }));
  });
  define(module, "graphviz_compiled", [](Arguments& in) {
    const auto& compiled = in.object<Compiled>("function");
    const auto inputs = in.next<Arrays>("inputs");
    return compute([&] { return compiled.graphviz(inputs); });
  });
}

}  // namespace tenon::python
