#include "c_api/arrays.hpp"
#include "c_api/options.hpp"
#include "c_api/random.hpp"
#include "tenon/checkpoint.hpp"
#include "tenon/schedules.hpp"

using namespace tenon;
using namespace tenon::c_api;

struct tenon_optimizer {
  std::unique_ptr<Optimizer> value;
};

namespace {

NamedArrays under_names(const char* const* names, tenon_array* const* arrays, size_t count) {
  const Arrays values = arrays_in(arrays, count, "the arrays");
  NamedArrays named;
  for (const char* name : span_of(names, count, "names")) {
    if (named.contains(not_null(name, "an entry of names")))
      throw InvalidArgument(std::string("the name '") + name + "' is given twice");
    const size_t position = named.size();
    named[name] = values[position];
  }
  return named;
}

std::unique_ptr<Optimizer> optimizer_of(const std::string& kind, const NamedArrays& parameters,
                                        double learning_rate, OptionReader reader) {
  if (kind == "sgd") {
    SgdOptions options;
    reader.read("momentum", options.momentum);
    reader.read("weight_decay", options.weight_decay);
    reader.read("nesterov", options.nesterov);
    reader.finish();
    return std::make_unique<Sgd>(parameters, learning_rate, options);
  }
  if (kind != "adamw")
    throw InvalidArgument("kind must be 'sgd' or 'adamw', but is '" + kind + "'");
  AdamWOptions options;
  reader.read("beta1", options.beta1);
  reader.read("beta2", options.beta2);
  reader.read("epsilon", options.epsilon);
  reader.read("weight_decay", options.weight_decay);
  reader.finish();
  return std::make_unique<AdamW>(parameters, learning_rate, options);
}

Decay decay_of(const std::string& name) {
  if (name == "constant") return Decay::constant;
  if (name == "linear") return Decay::linear;
  if (name == "cosine") return Decay::cosine;
  throw InvalidArgument("decay must be 'constant', 'linear' or 'cosine', but is '" + name + "'");
}

Optimizer& optimizer_in(const tenon_optimizer* optimizer) {
  return *not_null(optimizer, "optimizer")->value;
}

TrainingState state_of(NamedArrays arrays, tenon_optimizer* optimizer, tenon_generator* generator) {
  TrainingState state{std::move(arrays)};
  if (optimizer != nullptr) state.optimizers = {optimizer->value.get()};
  if (generator != nullptr) state.generators = {&generator->value};
  return state;
}

}  // namespace

tenon_status tenon_optimizer_create(const char* kind, const char* const* names,
                                    tenon_array* const* parameters, size_t count,
                                    double learning_rate, const tenon_options* options,
                                    tenon_optimizer** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    auto handle = std::make_unique<tenon_optimizer>();
    handle->value = optimizer_of(not_null(kind, "kind"), under_names(names, parameters, count),
                                 learning_rate, OptionReader(options));
    *result = handle.release();
  });
}

void tenon_optimizer_free(tenon_optimizer* optimizer) { delete optimizer; }

tenon_status tenon_optimizer_step(tenon_optimizer* optimizer, tenon_array* const* gradients,
                                  size_t count) {
  return guard(__func__, [&] {
    const NamedArrays& parameters = optimizer_in(optimizer).parameters();
    if (count != parameters.size()) {
      throw InvalidArgument("the optimiser has " + std::to_string(parameters.size()) +
                            " parameters, but got " + std::to_string(count) + " gradients");
    }
    const Arrays values = arrays_in(gradients, count, "gradients");
    NamedArrays named;
    for (size_t position = 0; const auto& [name, parameter] : parameters)
      named[name] = values[position++];
    optimizer_in(optimizer).step(named);
  });
}

tenon_status tenon_optimizer_set_learning_rate(tenon_optimizer* optimizer, double rate) {
  return guard(__func__, [&] { optimizer_in(optimizer).set_learning_rate(rate); });
}

tenon_status tenon_optimizer_learning_rate(const tenon_optimizer* optimizer, double* rate) {
  return guard(__func__,
               [&] { *not_null(rate, "rate") = optimizer_in(optimizer).learning_rate(); });
}

tenon_status tenon_optimizer_steps(const tenon_optimizer* optimizer, int64_t* steps) {
  return guard(__func__, [&] { *not_null(steps, "steps") = optimizer_in(optimizer).steps(); });
}

tenon_status tenon_scheduled_learning_rate(double peak, const tenon_options* options, int64_t step,
                                           double* rate) {
  return guard(__func__, [&] {
    not_null(rate, "rate");
    LearningRateSchedule schedule{peak};
    std::string decay = "constant";
    OptionReader reader(options);
    reader.read("warmup_steps", schedule.warmup_steps);
    reader.read("decay", decay);
    reader.read("total_steps", schedule.total_steps);
    reader.read("floor", schedule.floor);
    reader.finish();
    schedule.decay = decay_of(decay);
    *rate = schedule(step);
  });
}

tenon_status tenon_clip_grad_norm(tenon_array* const* gradients, size_t count, double max_norm,
                                  double* norm) {
  return guard(__func__, [&] {
    NamedArrays named;
    for (size_t position = 0; const NDArray& gradient : arrays_in(gradients, count, "gradients"))
      named[std::to_string(position++)] = gradient;
    const double before = clip_grad_norm(named, max_norm);
    if (norm != nullptr) *norm = before;
  });
}

tenon_status tenon_checkpoint_save(const char* path, const char* const* names,
                                   tenon_array* const* arrays, size_t count,
                                   tenon_optimizer* optimizer, tenon_generator* generator) {
  return guard(__func__, [&] {
    save_checkpoint(not_null(path, "path"),
                    state_of(under_names(names, arrays, count), optimizer, generator));
  });
}

tenon_status tenon_checkpoint_load(const char* path, const char* const* names,
                                   tenon_array* const* arrays, size_t count,
                                   tenon_optimizer* optimizer, tenon_generator* generator) {
  return guard(__func__, [&] {
    load_checkpoint(not_null(path, "path"),
                    state_of(under_names(names, arrays, count), optimizer, generator));
  });
}
