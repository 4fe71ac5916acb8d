#pragma once

#include <functional>

#include "tenon/registry.hpp"

namespace tenon {

/// An axis of an input whose size may change from call to call.
struct OpenAxis {
  size_t input = 0;
  std::optional<int64_t> axis =
      {};  ///< Empty for all its axes. A negative one counts from the end.
  /// The same holds for all later inputs, however many a call has.
  bool and_later = false;
};

struct CompileOptions {
  /// Override those of the calling thread. `precision` chooses the arithmetic.
  Settings settings = {};
  /// Keeps NaN exactly as eager calls do. Otherwise a ReLU, a clip or a max pool may drop one, and
  /// a Winograd tile may spread one.
  bool exact_nan = false;
  /// Whether operators are fused. Without it every traced call is a step that can be observed.
  bool fuse = true;
  /// The programs kept, one per set of input shapes; the least recently used goes first.
  size_t max_programs = 32;
  /// The names of calls, or of scopes around them, that stay in f32 under a lower precision.
  std::vector<std::string> keep_f32 = {};
  /// The positions of inputs whose elements the function reads, as it would a shape. It is traced
  /// again when they change.
  std::vector<size_t> static_inputs = {};
  /// One trace serves all sizes of these axes, unless the function reads them as numbers.
  /// <tenon/sized.hpp> has the calls that do without.
  std::vector<OpenAxis> open_axes = {};
  /// As `static_inputs`, but up to 64 elements of i64 or i32 are open sizes for
  /// `sized::from_array`.
  std::vector<size_t> size_inputs = {};
  /// If a result is an input with rows appended, and comes back as that input, the next result lies
  /// in the same memory and only its new rows are written.
  bool grow_in_place = true;
  /// Whether a call is recorded for `grad`, as an operator's is, if an input or a captured array
  /// requires gradients. If false, it runs as inside NoGrad, and `grad` throws if it must pass. If
  /// empty, it is recorded, unless `grad` has never passed and earlier calls still hold 128 MiB.
  std::optional<bool> pass_gradients = {};
  /// Keeps only a few of its values for the gradients and computes the others again, which takes
  /// one more forward pass and much less memory.
  bool recompute = false;
};

/// One program of a compiled function.
struct ProgramInfo {
  std::vector<ArraySpec> outputs;
  size_t steps = 0;         ///< The kernels that a run calls, copies included.
  size_t arena_bytes = 0;   ///< The working memory of one run.
  size_t weight_bytes = 0;  ///< Constants, packed or plain, which programs share where they can.
  size_t trace = 0;         ///< Which call of the function it was built from, counting from 0.
};

/// A function of arrays that runs as fused programs. Copies share their programs, and every member
/// is safe from many threads at once.
class TENON_API Compiled {
 public:
  using Function = std::function<Arrays(const Arrays& inputs)>;

  Compiled(Function function, CompileOptions options);

  /// The function's results, as new row-major arrays. It throws Cancelled if a CancelScope says so.
  Arrays operator()(const Arrays& inputs) const { return run(inputs); }

  /// As above, but writes each result for which `outputs` has a defined array into that array. Such
  /// a call passes no gradients.
  Arrays run(const Arrays& inputs, const Arrays& outputs = {}) const;

  /// Builds the program for such inputs ahead of the first call, without running it.
  ProgramInfo prepare(const Arrays& inputs) const;

  /// That program's steps and their kernels, as Graphviz text.
  std::string graphviz(const Arrays& inputs) const;

  /// The number of programs that are kept now.
  size_t programs() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

/// Makes `function` run as a program: traced, fused, and planned into one arena.
///
/// The function is called once for each new set of input shapes, dtypes and layouts, open
/// axes apart, on placeholders, whose elements cannot be read. Arrays that it captures or makes are
/// constants, and so are the results of calls on constants alone, which can be read. A write to a
/// captured array between calls is noticed, and has the function traced again.
///
/// Captured arrays that the function trains or writes are no constants: each run reads them and
/// writes them. So it may be a whole step, with `grad`, `clip_by_norm` and `Optimizer::step`.
TENON_API Compiled compile(Compiled::Function function, CompileOptions options = {});

/// As above, for a function with one result.
TENON_API Compiled compile(std::function<NDArray(const Arrays& inputs)> function,
                           CompileOptions options = {});

/// For handing a result to another library, from which it may come back as an input. A cache that
/// grew in place is copied when a pointer to it is asked for. This gives a strided array of the
/// same values that needs no copy, and whose writes reach no other. Any other array is returned as
/// it is.
TENON_API NDArray lend_in_place(const NDArray& result);

/// Whether the array requires gradients only because it was computed from a compiled function's
/// results. It may be overwritten as one that requires none, and `grad` then refuses to pass it.
TENON_API bool follows_compiled_call(const NDArray& array);

/// Whether the array depends on the inputs of a function that is being traced.
TENON_API bool is_traced(const NDArray& array);

}  // namespace tenon
