#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/desc.hpp"
#include "core/errors.hpp"
#include "core/form.hpp"
#include "core/settings.hpp"

namespace tenon {

/// The memory of one run of a kernel, laid out as the kernel asked. Only scratch is aligned.
struct Buffers {
  const void* const* inputs;  ///< Null for one that was left out.
  void* const* outputs;
  void* scratch;

  template <class T = float>
  const T* in(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = float>
  T* out(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
  /// Without the first input: a backward call's buffers, numbered as those of its forward call.
  Buffers after_dy() const { return {inputs + 1, outputs, scratch}; }
};

/// Turns a weight into a form of the kernel's own.
struct Packing {
  /// All that decides the bytes, but for the KernelInput's `desc`, which the runtime adds.
  Form form;
  size_t bytes = 0;
  /// Writes all of `packed`, which is aligned, from the weight as the KernelInput describes it.
  std::function<void(const void* weight, void* packed)> pack;
};

/// Values that do not suit a kernel whose rounding errors pass from one result to its neighbours.
enum class Hazard : uint8_t {
  none,
  outlier,           ///< Some elements dwarf the rest, or are not finite.
  gradient_outlier,  ///< The same where magnitudes differ widely as a rule.
  one_sign,          ///< A slice of axis 0 has one sign, as a filter that counts or sums does.
  one_sign_axis_1,   ///< The same for axis 1.
};

struct KernelInput {
  /// The layout and dtype that it wants; the runtime converts an input that has others.
  Desc desc;
  /// If set, the kernel is given the packed form, which is remembered with the array.
  std::shared_ptr<const Packing> packing = nullptr;
  /// Remembers a plain conversion too.
  bool is_weight = false;
  /// The kernel is wrong on NaN or infinity here. The runtime scans, and picks another if need be.
  bool needs_finite = false;
  /// The runtime looks for such values here, and picks another kernel if there are any.
  Hazard avoids = Hazard::none;
};

struct KernelOutput {
  /// The layout and dtype that it writes; the runtime converts if the caller needs others.
  Desc desc;
  /// The inputs whose memory it may be, given the same layout and dtype. Otherwise it overlaps
  /// none.
  std::vector<size_t> in_place = {};
  /// The kernel leaves out this output, which the call does not want, and is given null for it.
  bool skipped = false;
};

/// An operator prepared for given inputs. It holds no elements and may run on many threads at once.
struct Kernel {
  std::string name;
  std::vector<KernelInput> inputs;
  std::vector<KernelOutput> outputs;
  size_t scratch_bytes = 0;
  /// The memory that `run` holds, such as generated code and tables, for the cache's bound.
  size_t held_bytes = 0;
  /// How much more than a direct loop it may round, for check mode.
  double error_gain = 1;
  /// Writes every output element. It allocates nothing, and throws on a bad value, such as an index
  /// out of range, before it writes anything.
  std::function<void(const Buffers&)> run;
};

/// What a backend is asked to prepare. The operator has accepted the inputs, and no array is empty.
struct Call {
  Descs inputs;
  /// Row-major, or as the caller's arrays are.
  Descs outputs;
  /// Whether the caller has an array for each output. Writing its layout saves a copy.
  std::vector<bool> given;
  /// False for an output that the caller skips.
  std::vector<bool> wanted;
  /// `settings.threads` are available while it is prepared and whenever it runs.
  ActiveSettings settings;
  /// Gradients are being recorded, so weights are likely to change between calls.
  bool training = false;
  /// In a compiled model: ReLU, clip and max pooling may drop a NaN, and Winograd may spread one.
  bool relaxed_nan = false;
  /// It is a step of a compiled function, whose runs do not scan for NaN.
  bool in_program = false;
  /// The next run may bring other sizes, so the time to prepare counts as much as that of a run.
  bool open_sizes = false;
  /// What was found in an input. The runtime passes over the kernels that avoid it.
  Hazard hazard = Hazard::none;
  /// Set by the tuner: all of `settings.threads` are wanted, however small the work is.
  bool all_threads = false;
  /// Set by the tuner: from 1 on, an offer with several kernels gives each in turn, fast or not.
  int variant = 0;

  /// A kernel, yet without `run`, that takes and writes everything in row-major order.
  Kernel row_major_kernel(std::string name) const;
  /// The same for everything as it lies, which may be strided or blocked.
  Kernel as_given_kernel(std::string name) const;
  /// Declines unless every floating input and output has `dtype`, and the first input is one.
  void require_floats(DType dtype = DType::f32) const;
  /// The same for f64 if the first input has it, and else for f32. Gives which.
  DType require_reals() const;
  /// The elements in the largest input or output.
  int64_t largest_size() const;
};

/// Thrown while preparing, to leave the call to the next kernel. It never reaches the user.
struct Declined {
  explicit Declined(std::string why) : reason(std::move(why)) {}

  std::string reason;
};

template <class... Parts>
void decline_unless(bool condition, const Parts&... reason) {
  require<Declined>(condition, reason...);
}

}  // namespace tenon
