#include "src/bindings.hpp"
#include "tenon/block_formats.hpp"
#include "tenon/gguf.hpp"
#include "tenon/io.hpp"

namespace tenon::python {
namespace {

template <class T>
nb::object describe_metadata(const T& value) {
  if constexpr (std::is_same_v<T, std::string>)
    return to_python(value);
  else if constexpr (std::is_arithmetic_v<T>)
    return nb::cast(value);
  else
    return list_of(value, describe_metadata<typename T::value_type>);
}

nb::object read_gguf(Arguments& in) {
  const auto path = in.next<std::string>("path");
  const Gguf file = unlocked([&] { return load_gguf(path); });
  nb::dict metadata;
  for (const auto& [key, value] : file.metadata)
    metadata[to_python(key)] =
        std::visit([](const auto& held) { return describe_metadata(held); }, value);
  nb::dict tensors;
  for (const auto& [name, tensor] : file.tensors) {
    tensors[to_python(name)] = nb::make_tuple(
        to_python(tensor.data), to_python(to_string(tensor.format)), to_python(tensor.shape));
  }
  return nb::make_tuple(metadata, tensors);
}

template <NamedArrays (*load)(const std::string&, Metadata*)>
nb::object read_safetensors(Arguments& in) {
  const auto path = in.next<std::string>("path");
  Metadata metadata;
  const nb::object arrays = compute([&] { return load(path, &metadata); });
  return nb::make_tuple(arrays, to_python(metadata));
}

}  // namespace

void bind_files(nb::module_& module) {
  define(module, "load_gguf", read_gguf);
  define(module, "load_npy", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    return compute([&] { return load_npy(path); });
  });
  define(module, "save_npy", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const auto array = in.next<NDArray>("array");
    return compute([&] { save_npy(path, array); });
  });
  define(module, "load_safetensors", read_safetensors<load_safetensors>);
  define(module, "map_safetensors", read_safetensors<map_safetensors>);
  define(module, "save_safetensors", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const auto arrays = in.next<NamedArrays>("arrays");
    const auto metadata = in.next<Metadata>("metadata");
    return compute([&] { save_safetensors(path, arrays, metadata); });
  });
}

}  // namespace tenon::python
