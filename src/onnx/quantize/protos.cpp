#include "onnx/quantize/protos.hpp"

#include <climits>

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

}  // namespace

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
