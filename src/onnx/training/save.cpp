// Writes a trained model in ONNX's own classes.

#include <algorithm>
#include <climits>
#include <filesystem>

#include "onnx/protos.hpp"
#include "onnx/training/state.hpp"
#include "tenon/autograd.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/views.hpp"

namespace tenon {
namespace onnx {
namespace {

using NodeProtos = google::protobuf::RepeatedPtrField<proto::NodeProto>;

/// A file that was exported for training would drop and use the batch's statistics in every run.
void leave_training_mode(NodeProtos& nodes) {
  for (proto::NodeProto& node : nodes) {
    for (proto::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) leave_training_mode(*attribute.mutable_g()->mutable_node());
    }
    if (!node.domain().empty()) continue;
    if (node.op_type() == "Dropout" && node.input_size() == 3) node.mutable_input()->RemoveLast();
    if (node.op_type() != "BatchNormalization") continue;
    erase_where(*node.mutable_attribute(),
                [](const auto& each) { return each.name() == "training_mode"; });
    while (node.output_size() > 1) node.mutable_output()->RemoveLast();
  }
}

void add_initializer(proto::GraphProto& graph, std::string_view name, const NDArray& array) {
  proto::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(std::string(name));
  write_tensor(array, tensor);
}

/// Follows the graph's last node, which is the layer's own.
void add_adapter_nodes(proto::GraphProto& graph, const Lora& adapter, const LinearNode& linear) {
  const std::string& layer = linear.layer.name;
  const std::string x(linear.node->inputs[0]);
  const std::string y(linear.node->outputs[0]);
  const auto factor = [&](const std::string& part, double scale) {
    const NDArray& matrix = adapter.parameters().at(layer + "." + part + ".weight");
    const NoGrad no_grad;
    const Scope in_f32({.precision = Precision::f32});
    add_initializer(graph, y + "/" + part, (transpose(matrix) * scale).astype(linear.dtype));
    return y + "/" + part;
  };
  const auto add_node = [&](const char* type, const std::string& a, const std::string& b,
                            const std::string& result) {
    proto::NodeProto& node = *graph.add_node();
    node.set_name(result + "/" + type);
    node.set_op_type(type);
    node.add_input(a);
    node.add_input(b);
    node.add_output(result);
  };
  graph.mutable_node(graph.node_size() - 1)->set_output(0, y + "/base");
  add_node("MatMul", x, factor("lora_A", 1), y + "/low_rank");
  add_node("MatMul", y + "/low_rank", factor("lora_B", adapter.scale(layer)), y + "/term");
  add_node("Add", y + "/base", y + "/term", y);
}

void forget_sizes(proto::GraphProto& graph) {
  graph.clear_value_info();
  for (proto::ValueInfoProto& output : *graph.mutable_output()) {
    if (!output.type().tensor_type().has_shape()) continue;
    for (auto& axis :
         *output.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) {
      if (axis.has_dim_value()) axis.clear_dim_value();
    }
  }
}

/// Moves the large initializers into a file.
void write_external_data(proto::GraphProto& graph, const std::filesystem::path& path) {
  // Shape inference reads the small ones. ONNX asks for offsets at which a file can be mapped.
  constexpr size_t small = 1024;
  constexpr size_t page = 4096;
  AtomicFile file(path);
  size_t offset = 0;
  for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
    const size_t size = tensor.raw_data().size();
    if (size < small) continue;
    const std::string padding((page - size % page) % page, '\0');
    file.write(tensor.raw_data());
    file.write(padding);
    delete tensor.release_raw_data();
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair("location", path.filename().string()),
          std::pair("offset", std::to_string(offset)), std::pair("length", std::to_string(size))}) {
      proto::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    offset += size + padding.size();
  }
  file.commit();
}

std::filesystem::path data_path(const std::string& model, int number) {
  return model + "." + std::to_string(number) + ".data";
}

/// The data that an earlier save wrote for the model at `path`, if there is such a model.
std::optional<std::filesystem::path> own_data_of(const std::string& path) {
  const std::string start = std::filesystem::path(path).filename().string() + ".";
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(
           std::filesystem::absolute(path).parent_path(), ignored)) {
    const std::string name = entry.path().filename();
    const size_t end = name.find_first_not_of("0123456789", start.size());
    if (name.starts_with(start) && end > start.size() && end != name.npos &&
        name.substr(end) == ".data" && std::filesystem::is_regular_file(path, ignored) &&
        MappedFile(path).bytes().find(name) != std::string_view::npos) {
      return entry.path();
    }
  }
  return std::nullopt;
}

/// New data gets a name that no file has, and the old goes once its model has been replaced.
void write_model(proto::ModelProto& model, const std::string& path, bool has_external_data) {
  const std::optional<std::filesystem::path> old_data = own_data_of(path);
  std::optional<std::filesystem::path> data;
  std::error_code ignored;
  if (has_external_data || model.ByteSizeLong() > INT_MAX) {
    int number = 1;
    while (std::filesystem::exists(data_path(path, number), ignored)) ++number;
    write_external_data(*model.mutable_graph(), data.emplace(data_path(path, number)));
  }
  try {
    write_file(path, bytes_of(model));
  } catch (...) {
    if (data) std::filesystem::remove(*data, ignored);
    throw;
  }
  if (old_data) std::filesystem::remove(*old_data, ignored);
}

}  // namespace
}  // namespace onnx

void detail::TrainableState::save(const std::string& path, const SaveOptions& options) {
  namespace proto = onnx::proto;
  const std::lock_guard lock(mutex_);
  const onnx::Graph& source = file().graph;
  proto::ModelProto model;
  onnx::read_message(bytes(), model);
  // From this version on, a weight need not be an input too.
  model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));
  model.clear_training_info();
  proto::GraphProto& graph = *model.mutable_graph();
  onnx::drop_weights_from_inputs(graph);
  graph.clear_node();
  graph.clear_sparse_initializer();
  // Clearing would keep their memory.
  graph.mutable_initializer()->DeleteSubrange(0, graph.initializer_size());

  for (const onnx::Tensor& tensor : source.initializers) {
    const auto weight = std::ranges::find(weights_, &tensor, &Weight::tensor);
    if ((weight != weights_.end() && weight->is_own) || !tensor.sparse_parts.empty()) {
      onnx::add_initializer(graph, tensor.name, arrays_.at(&tensor));
      continue;
    }
    proto::TensorProto& kept = *graph.add_initializer();
    onnx::read_message(tensor.message, kept);
    kept.set_name(std::string(tensor.name));
  }
  const std::vector<onnx::LinearNode> layers = onnx::find_linear_nodes(source);
  for (const onnx::Node& node : source.nodes) {
    proto::NodeProto& written = *graph.add_node();
    onnx::read_message(node.message, written);
    for (int input = 0; input < written.input_size(); ++input)
      written.set_input(input, std::string(node.inputs[input]));
    const auto linear = std::ranges::find(layers, &node, &onnx::LinearNode::node);
    if (linear != layers.end() && adapter_ && adapter_->adapts(linear->layer.name))
      onnx::add_adapter_nodes(graph, *adapter_, *linear);
  }
  onnx::leave_training_mode(*graph.mutable_node());
  for (proto::FunctionProto& function : *model.mutable_functions())
    onnx::leave_training_mode(*function.mutable_node());
  if (has_new_shapes_) onnx::forget_sizes(graph);
  onnx::embed_external_data(model, reader_);
  onnx::write_model(model, path, options.external_data);
}

}  // namespace tenon
