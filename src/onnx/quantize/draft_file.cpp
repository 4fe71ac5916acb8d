// The members of Draft that read and write the model in ONNX's own classes.

#include "onnx/protos.hpp"
#include "onnx/quantize/draft.hpp"
#include "onnx/quantize/upgrade.hpp"
#include "tenon/system.hpp"

namespace tenon::onnx {
namespace {

/// The first in which a weight need not be an input too, and that has this opset, up to 15.
int64_t least_ir_version(int64_t opset) { return opset < 15 ? 7 : 8; }

void write_node(const DraftNode& node, proto::NodeProto& to) {
  to.set_name(node.name);
  to.set_op_type(node.type);
  for (const std::string& input : node.inputs) to.add_input(input);
  for (const std::string& output : node.outputs) to.add_output(output);
  for (const auto& [name, value] : node.new_attributes) add_attribute(to, name, value);
  if (node.original == nullptr) return;
  if (!node.original->domain.empty()) to.set_domain(std::string(node.original->domain));
  if (!node.original->overload.empty()) to.set_overload(std::string(node.original->overload));
  for (const Attribute& attribute : node.original->attributes) {
    read_message(attribute.message, *to.add_attribute());
  }
}

}  // namespace

void Draft::raise_opset(int64_t least) {
  if (opset() >= least) return;
  proto::ModelProto model;
  read_message(serialize(nodes_), model);
  upgrade(model, least, *this);
  bytes_ = bytes_of(model);
  parse();
}

std::string Draft::serialize(const DraftNodes& nodes) {
  proto::ModelProto model;
  read_message(bytes_, model);
  model.set_ir_version(std::max(model.ir_version(), least_ir_version(opset())));
  model.set_producer_name("Tenon");
  model.set_producer_version(std::string(version()));
  // It describes how to train the weights that are replaced.
  model.clear_training_info();

  proto::GraphProto& graph = *model.mutable_graph();
  drop_weights_from_inputs(graph);
  graph.clear_node();
  graph.clear_value_info();
  graph.clear_sparse_initializer();
  // Clearing would keep their memory.
  graph.mutable_initializer()->DeleteSubrange(0, graph.initializer_size());

  std::set<std::string> used = exported_;
  for (const DraftNode& node : nodes) {
    write_node(node, *graph.add_node());
    used.insert(node.inputs.begin(), node.inputs.end());
  }
  for (const std::string& name : used) {
    if (!added_.contains(name) && !initializers_.contains(name)) continue;
    proto::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(name);
    write_tensor(constant(name), tensor);
  }
  embed_external_data(model, weights_);
  return bytes_of(model);
}

}  // namespace tenon::onnx
