#include "src/lora.hpp"

namespace tenon::python {
namespace {

LinearLayer as_linear_layer(const Arguments& in, nb::handle fields) {
  LinearLayer layer;
  in.convert(fields[0], layer.name);
  in.convert(fields[1], layer.in_features);
  in.convert(fields[2], layer.out_features);
  in.convert(fields[3], layer.transposed);
  in.convert(fields[4], layer.is_head);
  return layer;
}

std::vector<LinearLayer> next_linear_layers(Arguments& in) {
  std::vector<LinearLayer> layers;
  for (const nb::handle fields : in.take("layers")) layers.push_back(as_linear_layer(in, fields));
  return layers;
}

nb::object make_lora(Arguments& in) {
  const std::vector<LinearLayer> layers = next_linear_layers(in);
  LoraOptions options;
  in.read("rank", options.rank);
  in.read("alpha", options.alpha);
  in.read("dropout", options.dropout);
  in.read("targets", options.targets);
  in.read("targets", options.target_pattern);
  in.read("seed", options.seed);
  in.read("base_model", options.base_model);
  return nb::cast(unlocked([&] { return Lora(layers, options); }));
}

nb::object apply_lora(Arguments& in) {
  const auto& lora = in.object<Lora>("adapter");
  const auto layer = in.next<std::string>("layer");
  const auto x = in.next<NDArray>("x");
  const auto y = in.next<NDArray>("y");
  Generator* const generator = next_generator_or_null(in);
  return compute([&] { return lora.apply(layer, x, y, generator); });
}

}  // namespace

nb::object describe_linear_layers(const std::vector<LinearLayer>& layers) {
  return list_of(layers, [](const LinearLayer& layer) {
    return nb::make_tuple(to_python(layer.name), layer.in_features, layer.out_features,
                          layer.transposed, layer.is_head);
  });
}

std::optional<Lora> next_adapter(Arguments& in) {
  const nb::handle given = in.take("adapter");
  return given.is_none() ? std::nullopt : std::optional(in.object<Lora>(given));
}

Generator* next_generator_or_null(Arguments& in) {
  const nb::handle given = in.take("generator");
  return given.is_none() ? nullptr : &in.object<Generator>(given);
}

void bind_lora(nb::module_& module) {
  nb::class_<Lora>(module, "Lora")
      .def("parameters", [](const Lora& lora) { return to_python(lora.parameters()); })
      .def("layers", [](const Lora& lora) { return list_of(lora.layers()); })
      .def("dropout", &Lora::dropout);
  define(module, "lora", make_lora);
  define(module, "lora_apply", apply_lora);
  define(module, "lora_scale", [](Arguments& in) -> nb::object {
    const auto& lora = in.object<Lora>("adapter");
    return nb::float_(lora.scale(in.next<std::string>("layer")));
  });
  define(module, "lora_delta", [](Arguments& in) {
    const auto& lora = in.object<Lora>("adapter");
    const LinearLayer layer = as_linear_layer(in, in.take("layer"));
    return compute([&] { return lora.delta(layer); });
  });
  define(module, "lora_require_fit", [](Arguments& in) {
    const auto& lora = in.object<Lora>("adapter");
    const std::vector<LinearLayer> layers = next_linear_layers(in);
    return compute([&] { lora.require_fit(layers); });
  });
  define(module, "save_lora", [](Arguments& in) {
    const auto& lora = in.object<Lora>("adapter");
    const auto folder = in.next<std::string>("folder");
    return compute([&] { lora.save(folder); });
  });
  define(module, "load_lora", [](Arguments& in) {
    const auto folder = in.next<std::string>("folder");
    return nb::cast(unlocked([&] { return load_lora(folder); }));
  });
}

}  // namespace tenon::python
