#include "onnx/models.hpp"

#include <google/protobuf/text_format.h>
#include <onnx/defs/parser.h>

namespace tenon::testing {

std::string model_file(const std::string& text, int opset) {
  const std::string source =
      R"(<ir_version: 10, opset_import: ["local": 1, "": )" + std::to_string(opset) + "]>\n" + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, source.c_str());
  if (!status.IsOK()) throw std::runtime_error(status.ErrorMessage());
  return model.SerializeAsString();
}

std::string proto_file(const std::string& text) {
  onnx::ModelProto model;
  if (!google::protobuf::TextFormat::ParseFromString(text, &model)) {
    throw std::runtime_error("not a ModelProto: " + text);
  }
  return model.SerializeAsString();
}

std::string file_with_weight(const std::string& w, int type, const std::string& op) {
  return proto_file("opset_import { version: 21 } graph { " + w + " node { op_type: '" + op +
                    "' input: ['x', 'w'] output: 'y' } output { name: 'y' } input { name: 'x' "
                    "type { tensor_type { elem_type: " +
                    std::to_string(type) + " } } } }");
}

Model load_bytes(const std::string& bytes, const ModelOptions& options) {
  return load_onnx(std::as_bytes(std::span(bytes)), options);
}

Arrays outputs_of(const std::string& bytes, const Arrays& inputs) {
  const Model model = load_bytes(bytes);
  NamedArrays named;
  for (size_t input = 0; input < inputs.size(); ++input) {
    named[model.inputs().at(input).name] = inputs[input];
  }
  const Arrays outputs = model.run(named).arrays();
  const Arrays eager = load_bytes(bytes, {.compile = false}).run(named).arrays();
  for (size_t output = 0; output < outputs.size(); ++output) {
    EXPECT_TRUE(near(outputs[output], eager.at(output))) << "output " << output;
  }
  return outputs;
}

}  // namespace tenon::testing
