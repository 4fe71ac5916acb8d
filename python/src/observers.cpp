#include <thread>

#include "src/bindings.hpp"
#include "tenon/autograd.hpp"
#include "tenon/observe.hpp"

// What a `with` block puts in force on its thread, and the reports of calls.

namespace tenon::python {
namespace {

/// Holds an object that is linked into its thread's state, and so must end on that thread.
class Guard {
 public:
  explicit Guard(std::shared_ptr<void> held) : held_(new std::shared_ptr<void>(std::move(held))) {}
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    if (std::this_thread::get_id() == thread_) delete held_;
  }

  void* get() const {
    if (std::this_thread::get_id() == thread_) return held_->get();
    throw InvalidArgument("a scope or observer belongs to the thread that entered it");
  }

  void close() {
    if (get() != nullptr) held_->reset();
  }

 private:
  std::shared_ptr<void>* held_;
  std::thread::id thread_ = std::this_thread::get_id();
};

template <class T>
nb::object guard(T* object) {
  return nb::cast(new Guard(std::shared_ptr<T>(object)), nb::rv_policy::take_ownership);
}

nb::object describe_call(const CallReport& call) {
  const nb::object refusals = list_of(call.refusals, [](const Refusal& refusal) {
    return nb::make_tuple(to_python(to_string(refusal.backend)), to_python(refusal.reason));
  });
  return nb::make_tuple(to_python(call.op), to_python(call.attributes), to_python(call.inputs),
                        to_python(call.name), to_python(call.tag),
                        to_python(to_string(call.backend)), to_python(call.implementation),
                        refusals, call.cache_hit, call.elements, call.bytes_reordered, call.flops,
                        call.start_seconds, call.seconds, call.tuned, to_python(to_string(call)));
}

nb::object describe_row(const ProfileRow& row) {
  return nb::make_tuple(to_python(row.name), to_python(row.op), to_python(to_string(row.backend)),
                        to_python(row.implementation), row.calls, row.cache_hits,
                        row.bytes_reordered, row.flops, row.seconds, row.tuned);
}

/// A model's arrays die with the callback, and nothing keeps Python from holding on to them.
NamedArrays copies_of(const NamedArrays& arrays) {
  NamedArrays copies;
  for (const auto& [name, array] : arrays) copies[name] = array.copy();
  return copies;
}

nb::object monitor(Arguments& in) {
  return guard(new Monitor([owner = make_owner(in.take("callback"))](
                               const CallReport& call, const auto& inputs, const auto& outputs) {
    const NamedArrays kept_inputs = copies_of(inputs);
    const NamedArrays kept_outputs = copies_of(outputs);
    const Locked locked;
    call_python(
        static_cast<PyObject*>(owner.get()),
        nb::make_tuple(describe_call(call), to_python(kept_inputs), to_python(kept_outputs)));
  }));
}

Profiler& next_profiler(Arguments& in) {
  auto* const profiler = static_cast<Profiler*>(in.object<Guard>("profiler").get());
  if (profiler == nullptr) throw InvalidArgument("the profiler has ended");
  return *profiler;
}

}  // namespace

void bind_observers(nb::module_& module) {
  nb::class_<Guard>(module, "Guard").def("close", &Guard::close);
  define(module, "no_grad", [](Arguments& /*in*/) { return guard(new NoGrad); });
  define(module, "scope",
         [](Arguments& in) { return guard(new Scope(in.next<Settings>("settings"))); });
  define(module, "named", [](Arguments& in) {
    const auto name = in.next<std::string>("name");
    return guard(new Scope(Scope::named(name, in.next<std::string>("tag"))));
  });
  nb::class_<CancelToken>(module, "CancelToken")
      .def(nb::init<>())
      .def("cancel", &CancelToken::cancel)
      .def("cancel_after", &CancelToken::cancel_after)
      .def_prop_ro("is_cancelled", &CancelToken::is_cancelled);
  define(module, "cancel_scope",
         [](Arguments& in) { return guard(new CancelScope(in.object<CancelToken>("token"))); });
  define(module, "monitor", monitor);
  define(module, "profiler", [](Arguments& /*in*/) { return guard(new Profiler); });
  define(module, "profile", [](Arguments& in) -> nb::object {
    const Profiler& profiler = next_profiler(in);
    return nb::make_tuple(list_of(profiler.calls(), describe_call),
                          list_of(profiler.rows(), describe_row), to_python(profiler.table()),
                          list_of(profiler.preparation(), describe_row));
  });
  define(module, "clear_profile", [](Arguments& in) -> nb::object {
    next_profiler(in).clear();
    return nb::none();
  });
  define(module, "last_call", [](Arguments& /*in*/) { return describe_call(last_call()); });
}

}  // namespace tenon::python
