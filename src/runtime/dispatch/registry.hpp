#pragma once

#include "runtime/dispatch/kernel.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

struct Cpu;
struct ScoreRule;
struct SystemInfo;

/// A backend's way to prepare one operator.
struct Offer {
  using Preference = bool (*)(const Op&, const Call&);

  Backend backend;
  /// Gives a kernel or throws Declined. bf16 and f16 calls that all decline are asked again as f32.
  std::function<Kernel(const Op&, const Call&)> prepare;
  /// If set and true, it is asked before oneDNN by default. builtin/preferences.cpp sets it.
  Preference goes_first = nullptr;
  /// Tells it from the backend's other offers for the operator, of which one may have no name.
  std::string_view name = {};
};

struct ComposedFunction;

/// What the backends do besides preparing kernels.
struct BackendHooks {
  std::vector<void (*)(Cpu&)> examine_cpu;
  std::vector<void (*)(SystemInfo&)> describe;
  /// The largest magnitude of `count` consecutive floating elements; NaN if one of them is.
  double (*largest)(const void* data, int64_t count, DType dtype) = nullptr;
  /// Writes the attention weights of the query at `index` into `row`, which is aligned and has room
  /// for whole vectors, from its dot products. An additive mask is f32.
  void (*weigh_scores)(const ScoreRule& rule, const void* mask, const Dims& index,
                       const float* products, float* row) = nullptr;
  void (*resize_own_cache)(size_t entries) = nullptr;
};

/// The operators and the backends' offers for them.
class Registry {
 public:
  struct Entry {
    OpPointer prototype;
    std::vector<Offer> offers;
    bool is_users = false;
  };

  /// The process's registry, with the built-in operators.
  static Registry& instance();

  template <class... Ts>
  void define() {
    (add({make_op(Ts{}), {}}), ...);
  }

  template <class T>
  void implement(Backend backend, Kernel (*prepare)(const T&, const Call&),
                 std::string_view name = {}) {
    offer(T::names.op, backend, name, reinterpret_cast<Erased>(prepare),
          [](Erased erased, const Op& op, const Call& call) {
            return reinterpret_cast<decltype(prepare)>(erased)(*op.as<T>(), call);
          });
  }

  /// As above, for an operator that is a row of a table rather than a struct.
  void implement(std::string_view op, Offer way) {
    const_cast<Entry&>(find(op)).offers.push_back(std::move(way));
  }

  /// Has the native offer of this name asked after those that were preferred so far, and before
  /// oneDNN where `goes_first` holds.
  void prefer(std::string_view op, std::string_view name, Offer::Preference goes_first);

  /// Throws if the name is taken. A user's operator may hide a built-in one that is not reserved.
  void add(Entry entry);
  /// Throws if there is none. Entries never move or change once the registry is built.
  const Entry& find(std::string_view name) const;
  /// The same, but never one that hides another.
  const Entry& find_built_in(std::string_view name) const;
  const Entry& entry_of(const Op& op) const;
  /// Null if there is none.
  const Entry* look_up(std::string_view name) const;
  /// Without those that are hidden.
  std::vector<const Entry*> entries() const;

  std::string_view reserved_names;  ///< Each between spaces.
  std::span<const ComposedFunction> (*functions)() = nullptr;
  BackendHooks hooks;
  /// Whether all native offers come before oneDNN's for a call with open sizes.
  Offer::Preference suits_open_sizes = nullptr;

 private:
  // One std::function type for all operators keeps the backends quick to compile.
  using Erased = void (*)();
  void offer(std::string_view op, Backend backend, std::string_view name, Erased prepare,
             Kernel (*invoke)(Erased, const Op&, const Call&));
  size_t position_of(std::string_view name) const;

  std::vector<std::unique_ptr<Entry>> entries_;
};

/// Defined in builtin/, the one place that knows every operator and backend.
void register_builtins(Registry& registry);

}  // namespace tenon
