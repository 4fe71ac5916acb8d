#include "tenon/tuning.hpp"

#include "src/bindings.hpp"

namespace tenon::python {
namespace {

/// Starting and ending wait for other threads' planning, so both go without the interpreter's lock.
class HeldTuner {
 public:
  explicit HeldTuner(const TuningOptions& options)
      : tuner_(unlocked([&] { return std::make_unique<Tuner>(options); })) {}

  void close() {
    std::unique_ptr<Tuner> ending = std::move(tuner_);
    unlocked([&] { ending.reset(); });
  }

 private:
  std::unique_ptr<Tuner> tuner_;
};

nb::object describe_choice(const TuningChoice& choice) {
  return nb::make_tuple(to_python(choice.call), choice.replaces_default,
                        to_python(to_string(choice.backend)), to_python(choice.implementation),
                        choice.threads, choice.seconds, to_python(choice.default_implementation),
                        choice.default_seconds);
}

}  // namespace

void bind_tuning(nb::module_& module) {
  nb::class_<HeldTuner>(module, "Tuner").def("close", &HeldTuner::close);
  define(module, "start_tuner", [](Arguments& in) -> nb::object {
    TuningOptions options;
    in.read("seconds_per_call", options.seconds_per_call);
    in.read("min_speedup", options.min_speedup);
    return nb::cast(new HeldTuner(options), nb::rv_policy::take_ownership);
  });
  define(module, "tuning_choices",
         [](Arguments& /*in*/) { return list_of(unlocked(tuning_choices), describe_choice); });
  define(module, "save_tuning", [](Arguments& in) {
    const auto path = in.next<std::string>("path");
    return compute([&] { save_tuning(path); });
  });
  define(module, "load_tuning", [](Arguments& in) -> nb::object {
    const auto path = in.next<std::string>("path");
    return nb::bool_(unlocked([&] { return load_tuning(path); }));
  });
  define(module, "clear_tuning", [](Arguments& /*in*/) { return compute(clear_tuning); });
}

}  // namespace tenon::python
