#pragma once

#include <onnx/onnx_pb.h>

#include "onnx/weights.hpp"

// ONNX's own classes, in which a model is written. They are slow to compile.

namespace tenon::onnx {

namespace proto = ::ONNX_NAMESPACE;

/// These throw Unsupported beyond the 2 GiB that a message holds.
void read_message(std::string_view bytes, google::protobuf::MessageLite& message);
std::string bytes_of(const proto::ModelProto& model);

/// Old files list their weights as inputs too, which in a newer one would make them variables.
void drop_weights_from_inputs(proto::GraphProto& graph);
/// Brings external data into the messages, and drops the weights from every graph's inputs.
void embed_external_data(proto::ModelProto& model, Weights& weights);

void write_tensor(const NDArray& array, proto::TensorProto& to);
void add_attribute(proto::NodeProto& node, const std::string& name, int64_t value);
void add_attribute(proto::NodeProto& node, const std::string& name, const std::string& value);
void add_attribute(proto::NodeProto& node, const std::string& name, const NDArray& value);

/// Removes the elements for which `is_unwanted` holds, and keeps the order of the others.
template <class Message, class Predicate>
void erase_where(google::protobuf::RepeatedPtrField<Message>& list, const Predicate& is_unwanted) {
  for (int index = list.size(); index-- > 0;) {
    if (is_unwanted(list.Get(index))) list.DeleteSubrange(index, 1);
  }
}

}  // namespace tenon::onnx
