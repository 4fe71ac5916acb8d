#include "onnx/protos.hpp"

#include <climits>
#include <set>

#include "onnx/element_types.hpp"
#include "onnx/messages.hpp"

namespace tenon::onnx {
namespace {

void require_small(size_t bytes) {
  if (bytes <= INT_MAX) return;
  fail<Unsupported>({"its weights take more than the 2 GiB that one ONNX file holds"});
}

proto::AttributeProto& new_attribute(proto::NodeProto& node, const std::string& name,
                                     proto::AttributeProto::AttributeType type) {
  proto::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(type);
  return attribute;
}

/// Visits the messages wherever they can hold a tensor.
struct Embedder {
  void embed(proto::TensorProto& tensor) const {
    if (tensor.data_location() != proto::TensorProto::EXTERNAL) return;
    const std::string message = tensor.SerializeAsString();
    tensor.set_raw_data(weights.external_bytes(parse_tensor(message)));
    tensor.clear_external_data();
    tensor.clear_data_location();
  }

  void embed(proto::SparseTensorProto& tensor) const {
    embed(*tensor.mutable_values());
    embed(*tensor.mutable_indices());
  }

  void embed(proto::AttributeProto& attribute) const {
    if (attribute.has_t()) embed(*attribute.mutable_t());
    if (attribute.has_sparse_tensor()) embed(*attribute.mutable_sparse_tensor());
    if (attribute.has_g()) embed(*attribute.mutable_g());
    embed(*attribute.mutable_tensors());
    embed(*attribute.mutable_sparse_tensors());
    embed(*attribute.mutable_graphs());
  }

  void embed(proto::NodeProto& node) const {
    // ONNX Runtime crashes on a sparse constant in a function.
    if (node.op_type() == "Constant" && node.attribute_size() == 1 &&
        node.attribute(0).has_sparse_tensor()) {
      const std::string message = node.attribute(0).SerializeAsString();
      const Attribute sparse = parse_attribute(message);
      if (find_dtype(sparse.tensor->type)) {
        node.clear_attribute();
        add_attribute(node, "value", weights.load(*sparse.tensor));
      }
    }
    embed(*node.mutable_attribute());
  }

  void embed(proto::GraphProto& graph) const {
    drop_weights_from_inputs(graph);
    embed(*graph.mutable_initializer());
    embed(*graph.mutable_sparse_initializer());
    embed(*graph.mutable_node());
  }

  void embed(proto::FunctionProto& function) const {
    embed(*function.mutable_attribute_proto());
    embed(*function.mutable_node());
  }

  template <class Message>
  void embed(google::protobuf::RepeatedPtrField<Message>& list) const {
    for (Message& message : list) embed(message);
  }

  Weights& weights;
};

}  // namespace

void drop_weights_from_inputs(proto::GraphProto& graph) {
  std::set<std::string> weights;
  for (const auto& tensor : graph.initializer()) weights.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) weights.insert(tensor.values().name());
  erase_where(*graph.mutable_input(),
              [&](const auto& input) { return weights.contains(input.name()); });
}

void embed_external_data(proto::ModelProto& model, Weights& weights) {
  const Embedder embedder{weights};
  embedder.embed(*model.mutable_graph());
  embedder.embed(*model.mutable_functions());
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

void write_tensor(const NDArray& array, proto::TensorProto& to) {
  to.set_data_type(element_type(array.dtype()));
  for (const int64_t size : array.shape()) to.add_dims(size);
  std::string& bytes = *to.mutable_raw_data();
  bytes.resize(array.size() * size_of(array.dtype()));
  array.read(bytes.data(), array.dtype());
}

void add_attribute(proto::NodeProto& node, const std::string& name, int64_t value) {
  new_attribute(node, name, proto::AttributeProto::INT).set_i(value);
}

void add_attribute(proto::NodeProto& node, const std::string& name, const std::string& value) {
  new_attribute(node, name, proto::AttributeProto::STRING).set_s(value);
}

void add_attribute(proto::NodeProto& node, const std::string& name, const NDArray& value) {
  write_tensor(value, *new_attribute(node, name, proto::AttributeProto::TENSOR).mutable_t());
}

}  // namespace tenon::onnx
