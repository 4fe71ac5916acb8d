#include <algorithm>

#include "core/array.hpp"
#include "core/copy.hpp"
#include "runtime/dispatch/reference.hpp"
#include "runtime/dispatch/registry.hpp"
#include "runtime/dispatch/signature.hpp"
#include "tenon/registry.hpp"

namespace tenon {
namespace {

/// A user's definition, and the text that its names point into.
struct Definition {
  explicit Definition(CustomOperator given)
      : user(std::move(given)),
        inputs(listed(user.inputs, " ")),
        outputs(listed(user.outputs, " ")),
        saved(inputs + " " + outputs),
        names{user.name, NameList(inputs), NameList(outputs), {}, NameList(saved)} {}

  CustomOperator user;
  std::string inputs;
  std::string outputs;
  std::string saved;
  OpNames names;
};

class CustomOp final : public Op {
 public:
  explicit CustomOp(std::shared_ptr<const Definition> definition)
      : definition_(std::move(definition)), attributes_(user().attributes) {}

  const OpNames& names() const override { return definition_->names; }
  std::shared_ptr<Op> clone() const override { return std::make_shared<CustomOp>(*this); }
  Attributes attributes() const override { return attributes_; }
  /// Its kernel may be written for the very dtypes that it was called with.
  OpTraits traits() const override { return {.jumps = true}; }
  bool is_differentiable() const override { return static_cast<bool>(user().gradient); }

  void set(const Attribute& attribute) override {
    attributes_[&find_attribute(attributes_, attribute.name()) - attributes_.data()] = attribute;
  }

  void sign(Signature& signature) const override {
    using Kind = Attribute::Kind;
    signature.add(reinterpret_cast<intptr_t>(&names()));
    for (const Attribute& attribute : attributes_) {
      signature.add(static_cast<int64_t>(attribute.kind()));
      signature.add(std::string_view(to_string(attribute)));
      if (attribute.kind() != Kind::real && attribute.kind() != Kind::reals) continue;
      for (const double value : attribute.reals()) signature.add(std::bit_cast<int64_t>(value));
    }
  }

  Descs infer(DescSpan inputs) const override {
    std::vector<ArraySpec> specs;
    for (const Desc& input : inputs) specs.push_back({input.shape, input.dtype});
    Descs outputs;
    for (const ArraySpec& spec : user().infer(specs, attributes_)) {
      outputs.emplace_back(spec.shape, spec.dtype);
    }
    require(outputs.size() == user().outputs.size(), "infer gave ", outputs.size(),
            " outputs, but the operator declares ", user().outputs.size());
    return outputs;
  }

  void reference(Inputs inputs, Outputs outputs) const override {
    Arrays narrow_inputs;
    for (const Values& input : inputs) {
      const Desc desc(input.shape, input.dtype);
      narrow_inputs.push_back(input ? allocate(desc) : NDArray());
      if (!input) continue;
      copy_elements(widened(desc), input.data, desc, elements_of(narrow_inputs.back()).data);
    }
    Arrays results;
    for (const Values& output : outputs) results.push_back(allocate({output.shape, output.dtype}));
    run(user().reference ? user().reference : user().kernel, narrow_inputs, results);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Elements result = elements_of(results[i]);
      copy_elements(result.desc, result.data, widened(result.desc), outputs[i].data);
    }
  }

  /// Nothing is known of its arithmetic, so it may be a sum over all of its largest input.
  Rounding rounding(Inputs inputs) const override {
    Rounding allowed;
    for (const Values& input : inputs) {
      allowed.terms = std::max(allowed.terms, static_cast<double>(input.size));
    }
    return allowed;
  }

  Arrays gradient(const GradientArgs& args) const override {
    if (!is_differentiable()) return Op::gradient(args);
    Arrays gradients =
        user().gradient(args.inputs, args.outputs, args.output_gradients, attributes_);
    require(gradients.size() == args.inputs.size(), "it gave ", gradients.size(), " arrays for ",
            args.inputs.size(), " inputs");
    return gradients;
  }

  Kernel prepare(const Call& call) const {
    Kernel kernel = call.row_major_kernel("custom");
    kernel.run = [op = *this, in = kernel.inputs, out = kernel.outputs](const Buffers& buffers) {
      Arrays inputs;
      Arrays outputs;
      for (size_t i = 0; i < in.size(); ++i) {
        inputs.push_back(in[i].desc ? wrap_memory(in[i].desc, buffers.inputs[i], false)
                                    : NDArray());
      }
      for (size_t i = 0; i < out.size(); ++i) {
        outputs.push_back(wrap_memory(out[i].desc, buffers.outputs[i], true));
      }
      op.run(op.user().kernel, inputs, outputs);
    };
    return kernel;
  }

 private:
  const CustomOperator& user() const { return definition_->user; }
  void list_fields(Field* /*fields*/) const override {}

  /// The user's function may write an output, or replace it with an array of its own.
  void run(const CustomOperator::Kernel& function, const Arrays& inputs,
           const Arrays& outputs) const {
    Arrays written = outputs;
    function(inputs, written, attributes_);
    require(written.size() == outputs.size(), "the kernel changed the number of outputs");
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (&inside(written[i]) == &inside(outputs[i])) continue;
      const Elements from = elements_of(written[i]);
      const Elements to = elements_of(outputs[i]);
      require(from.desc.shape == to.desc.shape && from.desc.dtype == to.desc.dtype,
              "the kernel gave ", to_string(from.desc), " where infer promised ",
              to_string(to.desc));
      copy_elements(from.desc, from.data, to.desc, to.data);
    }
  }

  std::shared_ptr<const Definition> definition_;
  Attributes attributes_;
};

}  // namespace

void register_operator(CustomOperator definition) {
  require(!definition.name.empty(), "register_operator: the operator needs a name");
  require(definition.infer && definition.kernel, "register_operator: '", definition.name,
          "' needs both infer and kernel");
  for (const auto* names : {&definition.inputs, &definition.outputs}) {
    require(!names->empty(), "register_operator: '", definition.name,
            "' needs at least one input and one output");
    for (const std::string& name : *names) {
      require(!name.empty() && name.find(' ') == std::string::npos, "register_operator: '", name,
              "' cannot name an array: it must be one word");
    }
  }
  const auto prepare = [](const Op& op, const Call& call) {
    return static_cast<const CustomOp&>(op).prepare(call);
  };
  Registry::instance().add(
      {std::make_shared<CustomOp>(std::make_shared<const Definition>(std::move(definition))),
       {{Backend::native, prepare}},
       true});
}

}  // namespace tenon
