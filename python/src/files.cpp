#include "src/bindings.hpp"
#include "tenon/io.hpp"

namespace tenon::python {

void bind_files(nb::module_& module) {
  define(module, "load_npy", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    return compute([&] { return load_npy(path); });
  });
  define(module, "save_npy", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const auto array = in.next<NDArray>("array");
    return compute([&] { save_npy(path, array); });
  });
  define(module, "load_safetensors", [](Arguments& in) -> nb::object {
    const auto path = in.next<std::string>("path");
    Metadata metadata;
    const nb::object arrays = compute([&] { return load_safetensors(path, &metadata); });
    return nb::make_tuple(arrays, to_python(metadata));
  });
  define(module, "save_safetensors", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const auto arrays = in.next<NamedArrays>("arrays");
    const auto metadata = in.next<Metadata>("metadata");
    return compute([&] { save_safetensors(path, arrays, metadata); });
  });
}

}  // namespace tenon::python
