#include "src/bindings.hpp"
#include "tenon/autograd.hpp"
#include "tenon/checkpoint.hpp"
#include "tenon/schedules.hpp"

namespace tenon::python {
namespace {

nb::object differentiate(Arguments& in) {
  const auto output = in.next<NDArray>("output");
  const auto inputs = in.next<Arrays>("inputs");
  GradOptions options;
  in.read("output_gradient", options.output_gradient);
  in.read("keep_graph", options.keep_graph);
  options.accumulate_into = in.next_destinations("accumulate_into");
  if (const nb::handle listener = in.take("on_gradient"); !listener.is_none()) {
    options.on_gradient = [listener](size_t input, const NDArray& gradient) {
      const Locked locked;
      call_python(listener, nb::make_tuple(input, to_python(gradient)));
    };
  }
  return compute([&] { return grad(output, inputs, options); });
}

nb::object adopt(Optimizer* optimizer) {
  return nb::cast(optimizer, nb::rv_policy::take_ownership);
}

nb::object make_sgd(Arguments& in) {
  const auto parameters = in.next<NamedArrays>("parameters");
  const auto rate = in.next<double>("learning_rate");
  SgdOptions options;
  in.read("momentum", options.momentum);
  in.read("weight_decay", options.weight_decay);
  in.read("nesterov", options.nesterov);
  return adopt(unlocked([&] { return new Sgd(parameters, rate, options); }));
}

nb::object make_adamw(Arguments& in) {
  const auto parameters = in.next<NamedArrays>("parameters");
  const auto rate = in.next<double>("learning_rate");
  AdamWOptions options;
  in.read("beta1", options.beta1);
  in.read("beta2", options.beta2);
  in.read("epsilon", options.epsilon);
  in.read("weight_decay", options.weight_decay);
  return adopt(unlocked([&] { return new AdamW(parameters, rate, options); }));
}

void bind_optimizers(nb::module_& module) {
  nb::class_<Optimizer>(module, "Optimizer")
      .def("learning_rate", &Optimizer::learning_rate)
      .def("steps", &Optimizer::steps)
      .def("parameters", [](const Optimizer& self) { return to_python(self.parameters()); })
      .def("state", [](const Optimizer& self) { return to_python(self.state()); });
  define(module, "sgd", make_sgd);
  define(module, "adamw", make_adamw);
  define(module, "step", [](Arguments& in) {
    auto& optimizer = in.object<Optimizer>("optimizer");
    const auto gradients = in.next<NamedArrays>("gradients");
    return compute([&] { optimizer.step(gradients); });
  });
  define(module, "set_learning_rate", [](Arguments& in) {
    auto& optimizer = in.object<Optimizer>("optimizer");
    const auto rate = in.next<double>("learning_rate");
    return compute([&] { optimizer.set_learning_rate(rate); });
  });
}

nb::object scheduled_rate(Arguments& in) {
  LearningRateSchedule schedule;
  in.read("peak", schedule.peak);
  in.read("warmup_steps", schedule.warmup_steps);
  schedule.decay = Decay(in.choice("decay", {"constant", "linear", "cosine"}));
  in.read("total_steps", schedule.total_steps);
  in.read("floor", schedule.floor);
  return nb::float_(schedule(in.next<int64_t>("step")));
}

TrainingState next_state(Arguments& in) {
  TrainingState state{in.next<NamedArrays>("model")};
  for (const nb::handle each : in.take("optimizers")) {
    state.optimizers.push_back(&in.object<Optimizer>(each));
  }
  for (const nb::handle each : in.take("generators")) {
    state.generators.push_back(&in.object<Generator>(each));
  }
  return state;
}

}  // namespace

void bind_training(nb::module_& module) {
  define(module, "grad", differentiate);
  bind_optimizers(module);
  define(module, "scheduled_rate", scheduled_rate);
  define(module, "clip_by_norm", [](Arguments& in) {
    const auto gradients = in.next<NamedArrays>("gradients");
    const auto max_norm = in.next<double>("max_norm");
    return compute([&] { return clip_by_norm(gradients, max_norm); });
  });
  define(module, "clip_grad_value", [](Arguments& in) {
    const auto gradients = in.next<NamedArrays>("gradients");
    const auto limit = in.next<double>("limit");
    return compute([&] { clip_grad_value(gradients, limit); });
  });
  define(module, "save_checkpoint", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const TrainingState state = next_state(in);
    const auto metadata = in.next<Metadata>("metadata");
    return compute([&] { save_checkpoint(path, state, metadata); });
  });
  define(module, "load_checkpoint", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    const TrainingState state = next_state(in);
    return compute([&] { return load_checkpoint(path, state); });
  });
}

}  // namespace tenon::python
