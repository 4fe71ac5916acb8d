#include "tenon/optimizers.hpp"

#include <cmath>
#include <map>

#include "autograd/node.hpp"
#include "core/array.hpp"
#include "core/errors.hpp"
#include "ops/checks.hpp"
#include "ops/loss.hpp"
#include "ops/update.hpp"
#include "runtime/dispatch/apply.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/activations.hpp"
#include "tenon/ops/binary.hpp"
#include "tenon/ops/unary.hpp"

namespace tenon {
namespace {

/// Throws unless each array can be overwritten once, with no effect on the others.
void require_updatable(const NamedArrays& arrays, std::string_view role) {
  std::map<std::pair<const Storage*, int64_t>, std::string_view> starts;
  for (const auto& [name, array] : arrays) {
    try {
      require_floating(desc_of(array), "it");
      require_writable(array);
      if (inside(array).traced) continue;
      const auto [other, is_new] =
          starts.try_emplace({&storage_of(array), inside(array).view.offset}, name);
      require(is_new || array.size() == 0, "it has the same elements as '", other->second,
              "'; list a shared array once");
    } catch (...) {
      rethrow_within(text(role, " '", name, "'"));
    }
  }
}

void require_gradient(const NamedArrays& gradients, const std::string& name,
                      const NDArray& parameter) {
  const auto found = gradients.find(name);
  require(found != gradients.end() && found->second.defined(), "step: the gradient of '", name,
          "' is missing");
  const NDArray& gradient = found->second;
  require(gradient.shape() == parameter.shape() && gradient.dtype() == parameter.dtype(),
          "step: the gradient of '", name, "' must be ", parameter.dtype(), parameter.shape(),
          ", but is ", gradient.dtype(), gradient.shape());
}

void require_untraced(std::string_view action) {
  require<Unsupported>(current_tracer() == nullptr, "a compiled step is traced only once, so ",
                       action, " outside it");
}

std::vector<std::string> slots_for(const SgdOptions& options) {
  require_options(options);
  if (options.momentum == 0) return {};
  return {"velocity"};
}

std::vector<std::string> slots_for(const AdamWOptions& options) {
  require_options(options);
  return {"first_moment", "second_moment"};
}

}  // namespace

Optimizer::Optimizer(NamedArrays parameters, double learning_rate, std::vector<std::string> slots)
    : parameters_(std::move(parameters)), slots_(std::move(slots)) {
  require_learning_rate(learning_rate);
  require(!parameters_.empty(), "an optimiser needs at least one parameter");
  require_updatable(parameters_, "parameter");
  state_["learning_rate"] = full({}, learning_rate, DType::f64);
  state_["steps"] = zeros({}, DType::i64);
  for (const auto& [name, parameter] : parameters_) {
    const GradientNode* origin = inside(parameter).origin.get();
    require(origin == nullptr || origin->aliases_leaf || origin->follows_program, "parameter '",
            name, "' was computed from an array that requires gradients; detach it");
    for (const std::string& slot : slots_) {
      state_[text(slot, ".", name)] = zeros(parameter.shape(), state_dtype(parameter.dtype()));
    }
  }
  for (NDArray& parameter : parameters_.arrays()) parameter.set_requires_grad(true);
}

Optimizer::~Optimizer() = default;

double Optimizer::learning_rate() const {
  require_untraced("read the learning rate");
  return state_.at("learning_rate").item<double>();
}

void Optimizer::set_learning_rate(double rate) {
  require_learning_rate(rate);
  require_untraced("set the learning rate");
  state_.at("learning_rate").fill(rate);
}

int64_t Optimizer::steps() const {
  require_untraced("read the number of steps");
  return state_.at("steps").item<int64_t>();
}

void Optimizer::step(const NamedArrays& gradients) {
  for (const auto& [name, parameter] : parameters_) require_gradient(gradients, name, parameter);
  const NoGrad no_grad;
  Tracer* const tracer = current_tracer();
  const NDArray& rate = state_.at("learning_rate");
  const NDArray learning_rate = tracer != nullptr ? tracer->trace_variable(rate) : rate;
  const NDArray step = tracer != nullptr ? tracer->trace_variable(state_.at("steps")) + 1
                                         : from_vector<int64_t>({steps() + 1}, {});
  for (const auto& [name, parameter] : parameters_) {
    Arrays slots;
    for (const std::string& slot : slots_) slots.push_back(state_.at(text(slot, ".", name)));
    update(parameter, gradients.at(name), slots, learning_rate, step);
  }
  state_.at("steps").copy_from(step);
}

Sgd::Sgd(NamedArrays parameters, double learning_rate, const SgdOptions& options)
    : Optimizer(std::move(parameters), learning_rate, slots_for(options)), options_(options) {}

void Sgd::update(const NDArray& parameter, const NDArray& gradient, const Arrays& slots,
                 const NDArray& learning_rate, const NDArray& /*step*/) const {
  sgd_update(parameter, gradient, slots.empty() ? NDArray() : slots[0], learning_rate, options_);
}

AdamW::AdamW(NamedArrays parameters, double learning_rate, const AdamWOptions& options)
    : Optimizer(std::move(parameters), learning_rate, slots_for(options)), options_(options) {}

void AdamW::update(const NDArray& parameter, const NDArray& gradient, const Arrays& slots,
                   const NDArray& learning_rate, const NDArray& step) const {
  adamw_update(parameter, gradient, slots[0], slots[1], learning_rate, step, options_);
}

NDArray clip_by_norm(const NamedArrays& gradients, double max_norm) {
  require(max_norm >= 0, "clip_grad_norm: max_norm must be at least 0, but is ", max_norm);
  require_updatable(gradients, "clip_grad_norm: gradient");
  const NoGrad no_grad;
  NDArray squares = zeros({}, DType::f64);
  for (const NDArray& gradient : gradients.arrays())
    squares = squares + apply(SquaredNorm{}, {gradient});
  const NDArray norm = sqrt(squares);
  const NDArray is_clipped = logical_and(greater(norm, max_norm), less(norm, HUGE_VAL));
  if (!inside(is_clipped).traced && !is_clipped.item<bool>()) return norm;
  const NDArray factor = where(is_clipped, max_norm / norm, ones({}, DType::f64));
  for (NDArray& gradient : gradients.arrays()) {
    // In f16 the factor itself could underflow.
    const NDArray wide = gradient.astype(state_dtype(gradient.dtype()));
    multiply(wide, factor.astype(wide.dtype()), wide);
    if (wide.dtype() != gradient.dtype()) gradient.copy_from(wide);
  }
  return norm;
}

double clip_grad_norm(const NamedArrays& gradients, double max_norm) {
  require<Unsupported>(current_tracer() == nullptr,
                       "clip_grad_norm: inside a compiled function the "
                       "norm is not known yet; clip_by_norm gives it as an array");
  return clip_by_norm(gradients, max_norm).item<double>();
}

void clip_grad_value(const NamedArrays& gradients, double limit) {
  require(limit >= 0, "clip_grad_value: limit must be at least 0, but is ", limit);
  require_updatable(gradients, "clip_grad_value: gradient");
  const NoGrad no_grad;
  for (const NDArray& gradient : gradients.arrays()) clip(gradient, {-limit, limit}, gradient);
}

}  // namespace tenon
