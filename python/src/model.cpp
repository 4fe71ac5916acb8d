#include "src/bindings.hpp"
#include "src/lora.hpp"
#include "tenon/onnx.hpp"
#include "tenon/quantize.hpp"
#include "tenon/trainable.hpp"

namespace tenon::python {
namespace {

nb::object describe_dimension(const Dimension& dimension) {
  if (dimension.size >= 0) return nb::int_(dimension.size);
  return dimension.name.empty() ? nb::none() : to_python(dimension.name);
}

nb::object describe_value(const ValueInfo& value) {
  return nb::make_tuple(
      to_python(value.name), value.dtype ? to_python(to_string(*value.dtype)) : nb::none(),
      value.shape ? nb::object(nb::tuple(list_of(*value.shape, describe_dimension))) : nb::none(),
      to_python(value.type));
}

nb::object describe_counts(const std::map<std::string, int64_t>& counts) {
  nb::dict dict;
  for (const auto& [name, count] : counts) dict[to_python(name)] = count;
  return dict;
}

nb::object describe_metadata(const ModelMetadata& metadata) {
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties)
    properties[to_python(key)] = to_python(value);
  return nb::make_tuple(to_python(metadata.producer_name), to_python(metadata.domain),
                        metadata.version, to_python(metadata.description),
                        to_python(metadata.graph_description), properties);
}

nb::object describe_model(const ModelInfo& info) {
  return nb::make_tuple(to_python(info.name), to_python(info.producer), info.ir_version,
                        describe_counts(info.opsets), list_of(info.inputs, describe_value),
                        list_of(info.outputs, describe_value), describe_counts(info.operators),
                        list_of(info.unsupported), info.weight_bytes,
                        describe_metadata(info.metadata));
}

/// Calls `function` with a path or, if the next argument says so, with the bytes of a file.
template <class Function>
auto with_source(Arguments& in, const Function& function) {
  const auto source = nb::cast<nb::bytes>(in.take("source"));
  const std::string_view text(source.c_str(), source.size());
  const bool is_path = in.next<bool>("is_path");
  return unlocked([&] {
    return is_path ? function(std::string(text)) : function(std::as_bytes(std::span(text)));
  });
}

ModelOptions next_model_options(Arguments& in) {
  const auto settings = in.next<Settings>("settings");
  ModelOptions options{.backend = settings.backend,
                       .threads = settings.threads,
                       .strict = settings.strict,
                       .flush_denormals = settings.flush_denormals,
                       .winograd = settings.winograd,
                       .precision = settings.precision};
  in.read("exact_nan", options.exact_nan);
  in.read("max_programs", options.max_programs);
  in.read("compile", options.compile);
  in.read("fuse", options.fuse);
  in.read("data_folder", options.data_folder);
  in.read("keep_f32", options.keep_f32);
  in.read("grow_in_place", options.grow_in_place);
  return options;
}

nb::object load(Arguments& in) {
  const ModelOptions options = next_model_options(in);
  return nb::cast(with_source(in, [&](const auto& source) { return load_onnx(source, options); }));
}

nb::object load_for_training(Arguments& in) {
  TrainableOptions options{next_model_options(in)};
  options.model.seed = in.next<uint64_t>("seed");
  in.read("frozen", options.frozen);
  in.read("recompute", options.recompute);
  return nb::cast(
      with_source(in, [&](const auto& source) { return load_trainable(source, options); }));
}

void bind_trainable_models(nb::module_& module) {
  const auto giving = [](NamedArrays (TrainableModel::*member)() const) {
    return [member](const TrainableModel& model) {
      return compute([&] { return (model.*member)(); });
    };
  };
  nb::class_<TrainableModel>(module, "TrainableModel")
      .def("info", [](const TrainableModel& model) { return describe_model(model.info()); })
      .def("parameters", giving(&TrainableModel::parameters))
      .def("weights", giving(&TrainableModel::weights))
      .def("state", giving(&TrainableModel::state))
      .def("statistics", giving(&TrainableModel::statistics))
      .def("generator",
           [](nb::handle self, nb::handle type) {
             return nb::inst_reference(type, &nb::cast<TrainableModel&>(self).generator(), self);
           })
      .def("adapter",
           [](const TrainableModel& model) {
             const std::optional<Lora> adapter = model.adapter();
             return adapter ? nb::cast(*adapter) : nb::none();
           })
      .def(
          "linear_layers",
          [](const TrainableModel& model) { return describe_linear_layers(model.linear_layers()); })
      .def("set_adapter", &TrainableModel::set_adapter)
      .def("merge_adapter",
           [](TrainableModel& model) { unlocked([&] { model.merge_adapter(); }); });
  define(module, "load_trainable", load_for_training);
  define(module, "set_frozen", [](Arguments& in) {
    auto& model = in.object<TrainableModel>("model");
    const auto patterns = in.next<std::vector<std::string>>("patterns");
    const bool is_frozen = in.next<bool>("is_frozen");
    return compute([&] { is_frozen ? model.freeze(patterns) : model.unfreeze(patterns); });
  });
  define(module, "replace_weight", [](Arguments& in) {
    auto& model = in.object<TrainableModel>("model");
    const auto name = in.next<std::string>("name");
    const auto array = in.next<NDArray>("array");
    return compute([&] { model.replace(name, array); });
  });
  define(module, "forward", [](Arguments& in) {
    const auto& model = in.object<TrainableModel>("model");
    const auto inputs = in.next<NamedArrays>("inputs");
    const ForwardOptions options{in.next<bool>("training")};
    return compute([&] { return model.forward(inputs, options); });
  });
  define(module, "trainable_with_outputs", [](Arguments& in) {
    const auto& model = in.object<TrainableModel>("model");
    const auto names = in.next<std::vector<std::string>>("names");
    return nb::cast(unlocked([&] { return model.with_outputs(names); }));
  });
  define(module, "save_trainable", [](Arguments& in) {
    const auto& model = in.object<TrainableModel>("model");
    const auto path = in.next<std::string>("path");
    const SaveOptions options{in.next<bool>("external_data")};
    return compute([&] { model.save(path, options); });
  });
}

nb::object quantize_file(Arguments& in) {
  const auto path = [&](const char* name) {
    const auto bytes = nb::cast<nb::bytes>(in.take(name));
    return std::string(bytes.c_str(), bytes.size());
  };
  const std::string source = path("source");
  const std::string destination = path("destination");
  const auto samples = in.next<std::vector<NamedArrays>>("samples");
  QuantizeOptions options{
      static_cast<Calibration>(in.choice("calibration", {"min_max", "percentile", "entropy"}))};
  in.read("percentile", options.percentile);
  in.read("keep_f32", options.keep_f32);
  options.progress = [callback = in.take("progress")](size_t done, size_t total) {
    const Locked locked;
    call_python(callback, nb::make_tuple(done, total));
  };
  const QuantizeSummary result =
      unlocked([&] { return quantize(source, destination, samples, options); });
  return nb::make_tuple(result.calibrated, result.dynamic, result.weight_only, result.kept,
                        result.file_bytes);
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::class_<Model>(module, "Model").def("info", [](const Model& model) {
    return describe_model(model.info());
  });
  bind_trainable_models(module);
  define(module, "load", load);
  define(module, "quantize", quantize_file);
  define(module, "inspect", [](Arguments& in) {
    return describe_model(with_source(in, [](const auto& source) { return inspect_onnx(source); }));
  });
  define(module, "run", [](Arguments& in) {
    const auto& model = in.object<Model>("model");
    const auto inputs = in.next<NamedArrays>("inputs");
    const auto outputs = in.next<NamedArrays>("outputs");
    return compute([&] { return model.run(inputs, outputs); });
  });
  define(module, "with_outputs", [](Arguments& in) {
    const auto& model = in.object<Model>("model");
    const auto names = in.next<std::vector<std::string>>("names");
    return nb::cast(unlocked([&] { return model.with_outputs(names); }));
  });
  define(module, "with_seed", [](Arguments& in) {
    const auto& model = in.object<Model>("model");
    return nb::cast(model.with_seed(in.next<uint64_t>("seed")));
  });
  define(module, "prepare", [](Arguments& in) {
    const auto& model = in.object<Model>("model");
    const auto shapes = in.next<NamedShapes>("shapes");
    return compute([&] { model.prepare(shapes); });
  });
  define(module, "graphviz", [](Arguments& in) {
    const auto& model = in.object<Model>("model");
    const auto shapes = in.next<NamedShapes>("shapes");
    return compute([&] { return model.graphviz(shapes); });
  });
}

}  // namespace tenon::python
