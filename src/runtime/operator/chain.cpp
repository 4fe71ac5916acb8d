#include "runtime/operator/chain.hpp"

#include <algorithm>

#include "core/errors.hpp"
#include "runtime/dispatch/signature.hpp"
#include "tenon/attributes.hpp"

namespace tenon {

const Chain* Chain::from(const Op& op) {
  return &op.names() == &chain_names ? static_cast<const Chain*>(&op) : nullptr;
}

std::shared_ptr<Op> Chain::clone() const { return std::make_shared<Chain>(*this); }

std::vector<Chain::StageDescs> Chain::describe(DescSpan inputs) const {
  std::vector<StageDescs> all;
  for (const Stage& stage : stages_) {
    Descs descs = {all.empty() ? inputs[0] : all.back().output};
    for (const size_t operand : stage.operands)
      descs.push_back(operand > 0 ? inputs[operand] : Desc());
    const Desc output = infer_outputs(*stage.op, descs)[0];
    all.push_back({std::move(descs), output});
  }
  return all;
}

Descs Chain::infer(DescSpan inputs) const {
  require(!stages_.empty() && is_floating(inputs[0].dtype), "is for the compiler alone");
  return {describe(inputs).back().output};
}

Rounding Chain::evaluate(Inputs inputs, std::vector<double>& result) const {
  Descs descs;
  for (const Values& input : inputs) descs.emplace_back(input.shape, input.dtype);
  const std::vector<StageDescs> described = describe(descs);
  Values flowing = inputs[0];
  Rounding total{.terms = 0};
  for (size_t i = 0; i < stages_.size(); ++i) {
    std::vector<Values> in = {flowing};
    for (const size_t operand : stages_[i].operands)
      in.push_back(operand > 0 ? inputs[operand] : Values());
    const Desc& output = described[i].output;
    std::vector<double> values(output.size());
    flowing = {output.shape, output.size(), output.dtype, true, values.data()};
    stages_[i].op->reference(in, {&flowing, 1});
    const Rounding own = stages_[i].op->rounding(in);
    total = {total.terms + own.terms, own.magnitude};
    result = std::move(values);
  }
  return total;
}

void Chain::reference(Inputs inputs, Outputs outputs) const {
  std::vector<double> result;
  evaluate(inputs, result);
  std::ranges::copy(result, outputs[0].as<double>());
}

Rounding Chain::rounding(Inputs inputs) const {
  std::vector<double> result;
  return evaluate(inputs, result);
}

double Chain::flops(DescSpan inputs, DescSpan /*outputs*/) const {
  const std::vector<StageDescs> described = describe(inputs);
  double total = 0;
  for (size_t i = 0; i < stages_.size(); ++i) {
    total += stages_[i].op->flops(described[i].inputs, {&described[i].output, 1});
  }
  return total;
}

void Chain::sign(Signature& signature) const {
  signature.add(reinterpret_cast<intptr_t>(&chain_names));
  signature.add(std::ssize(stages_));
  for (const Stage& stage : stages_) {
    stage.op->sign(signature);
    for (const size_t operand : stage.operands) signature.add(static_cast<int64_t>(operand));
  }
}

Attributes Chain::attributes() const {
  std::vector<std::string> calls;
  for (const Stage& stage : stages_)
    calls.push_back(text(stage.op->name(), "(", stage.op->attribute_text(), ")"));
  return {{"stages", listed(calls)}};
}

}  // namespace tenon
