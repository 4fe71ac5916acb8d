// The members of Draft that need ONNX's own classes, which are slow to compile.

#include <onnx/onnx_pb.h>

#include <climits>

#include "onnx/element_types.hpp"
#include "onnx/messages.hpp"
#include "onnx/quantize/draft.hpp"
#include "tenon/system.hpp"

// Declared here because its header holds every adapter.
namespace ONNX_NAMESPACE::version_conversion {
ONNX_API ModelProto
ConvertVersion(const ModelProto& model,  // NOLINT(readability-identifier-naming)
               int target_version);
}

namespace tenon::onnx {
namespace {

namespace proto = ::ONNX_NAMESPACE;

/// The first in which a weight need not be an input too, and that has opset 13.
constexpr int64_t least_ir_version = 7;

void require_small(size_t bytes) {
  if (bytes <= INT_MAX) return;
  fail<Unsupported>({"its weights take more than the 2 GiB that one ONNX file holds"});
}

void read_message(std::string_view bytes, google::protobuf::MessageLite& message) {
  require_small(bytes.size());
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return;
  fail<FileError>({"it is damaged"});
}

std::string bytes_of(const proto::ModelProto& model) {
  require_small(model.ByteSizeLong());
  return model.SerializeAsString();
}

void write_node(const DraftNode& node, proto::NodeProto& to) {
  to.set_name(node.name);
  to.set_op_type(node.type);
  for (const std::string& input : node.inputs) to.add_input(input);
  for (const std::string& output : node.outputs) to.add_output(output);
  for (const auto& [name, value] : node.new_attributes) {
    proto::AttributeProto& attribute = *to.add_attribute();
    attribute.set_name(name);
    attribute.set_type(proto::AttributeProto::INT);
    attribute.set_i(value);
  }
  if (node.original == nullptr) return;
  if (!node.original->domain.empty()) to.set_domain(std::string(node.original->domain));
  if (!node.original->overload.empty()) to.set_overload(std::string(node.original->overload));
  for (const Attribute& attribute : node.original->attributes) {
    read_message(attribute.message, *to.add_attribute());
  }
}

void write_tensor(const std::string& name, const NDArray& array, proto::TensorProto& to) {
  to.set_name(name);
  to.set_data_type(element_type(array.dtype()));
  for (const int64_t size : array.shape()) to.add_dims(size);
  std::string& bytes = *to.mutable_raw_data();
  bytes.resize(array.size() * size_of(array.dtype()));
  array.read(bytes.data(), array.dtype());
}

}  // namespace

void Draft::raise_opset(int64_t least) {
  if (opset() >= least) return;
  proto::ModelProto model;
  read_message(serialize(nodes_), model);
  try {
    proto::ModelProto raised =
        proto::version_conversion::ConvertVersion(model, static_cast<int>(least));
    *raised.mutable_functions() = model.functions();
    converted_ = bytes_of(raised);
  } catch (const std::runtime_error& error) {
    fail<Unsupported>({"int8 needs opset ", least, ", and ONNX cannot convert it from opset ",
                       opset(), ": ", error.what()});
  }
  bytes_ = converted_;
  // Its weights are no longer those of the mapped file.
  weights_ = Weights();
  parse();
}

std::string Draft::serialize(const DraftNodes& nodes) {
  proto::ModelProto model;
  read_message(bytes_, model);
  model.set_ir_version(std::max(model.ir_version(), least_ir_version));
  model.set_producer_name("Tenon");
  model.set_producer_version(std::string(version()));

  proto::GraphProto& graph = *model.mutable_graph();
  graph.clear_node();
  graph.clear_value_info();
  graph.clear_sparse_initializer();
  // Clearing would keep their memory.
  graph.mutable_initializer()->DeleteSubrange(0, graph.initializer_size());
  for (int input = graph.input_size(); input-- > 0;) {
    if (initializers_.contains(graph.input(input).name())) {
      graph.mutable_input()->DeleteSubrange(input, 1);
    }
  }

  std::set<std::string> used = exported_;
  for (const DraftNode& node : nodes) {
    write_node(node, *graph.add_node());
    used.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const std::string& name : used) {
    if (!added_.contains(name) && !initializers_.contains(name)) continue;
    write_tensor(name, constant(name), *graph.add_initializer());
  }
  return bytes_of(model);
}

}  // namespace tenon::onnx
