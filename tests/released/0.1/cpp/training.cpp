#include "harness.hpp"

using namespace tenon;

PART(gradients) {
  const NDArray w = from_vector<float>({1, 2}).set_requires_grad(), total = ones({2});
  const NDArray y = w * w;
  CHECK(y.requires_grad() && !y.detach().requires_grad());
  grad(y, Arrays{w},
       {.output_gradient = ones({2}), .keep_graph = true, .accumulate_into = {total}});
  CHECK(holds(total, {3, 5}) && grad(sum(w), {}).empty());
  CHECK(holds(grad(sum(y), NamedArrays{{"w", w}})["w"], {2, 4}));
  const NoGrad no_grad;
  CHECK(!(w * w).requires_grad());
}

PART(updates) {
  const NDArray g = wave({3}, 1), rate = full({}, 0.1), w = wave({3}), v = wave({3}, 2);
  sgd_update(w, g, {}, rate);
  sgd_update(w, g, v, rate, {.momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
  adamw_update(w, g, v, ones({3}), rate, ones({}, DType::i64), {0.8, 0.9, 1e-3, 0.1});
  AS_RELEASED(concat({w, v}));
  const NamedArrays gradients = {{"g", from_vector<float>({6, -8})}};
  CHECK(holds(full({}, clip_grad_norm(gradients, 5)), {10}));
  clip_grad_value(gradients, 2);
  CHECK(holds(gradients["g"], {2, -2}));
}

/// A user's own optimiser.
class Summing : public Optimizer {
 public:
  explicit Summing(NamedArrays parameters) : Optimizer(std::move(parameters), 2, {"sum"}) {}

 protected:
  void update(const NDArray& parameter, const NDArray& gradient, const Arrays& slots,
              const NDArray& learning_rate, const NDArray& step) const override {
    add(slots[0], gradient, slots[0]);
    subtract(parameter, slots[0] * learning_rate.item<double>() * step.item<int>(), parameter);
  }
};

PART(optimizers) {
  const std::unique_ptr<Optimizer> own(new Summing({{"w", zeros({1})}}));
  own->step({{"w", ones({1})}});
  own->set_learning_rate(3);
  own->step({{"w", ones({1})}});
  CHECK(holds(own->parameters()["w"], {-14}) && holds(own->state()["sum.w"], {2}));
  CHECK(own->steps() == 2 && own->learning_rate() == 3);
}

/// Takes one more step from a checkpoint of the release, which must lead where it did then.
static void resume(const std::string& name, Optimizer& optimizer, NamedArrays model) {
  Generator generator;
  model["seen"] = zeros({3}, DType::boolean);
  const TrainingState state{model, {&optimizer}, {&generator}};
  CHECK(load_checkpoint(stored(name + ".safetensors"), state) == Metadata({{"epoch", "2"}}));
  CHECK(optimizer.steps() == 2 && optimizer.learning_rate() == 0.1 && generator.draws() == 2);
  CHECK(holds(model["seen"], {1, 0, 1}));
  optimizer.step({{"w", randn({2, 3}, generator)}});
  CHECK(near(model["w"].detach(), load_npy(stored(name + "_next.npy"))));

  save_checkpoint(scratch(name), state, {{"epoch", "3"}});
  const NamedArrays again = {{"w", zeros({2, 3})}, {"seen", zeros({3}, DType::boolean)}};
  CHECK(load_checkpoint(scratch(name), {again}).at("epoch") == "3");
  CHECK(near(again["w"], model["w"].detach(), 0));
}

PART(checkpoints) {
  Sgd sgd({{"w", zeros({2, 3})}}, 1, {.momentum = 0.9});
  resume("sgd", sgd, sgd.parameters());
  AdamW adamw({{"w", zeros({2, 3})}}, 1);
  resume("adamw", adamw, adamw.parameters());
}
