#pragma once

#include "backends/onednn/primitive.hpp"
#include "core/function_ref.hpp"
#include "ops/epilogue.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::onednn {

/// Builds the kernel of one primitive from which array goes into which of its arguments.
///
/// Where no layout is named, the argument has the array's own dimensions and decides its layout.
/// Name one when the primitive sees the array under another shape. Absent inputs are passed over.
class Mapping {
 public:
  explicit Mapping(const Call& call);

  KernelInput& input(int role, size_t index, const MemoryDesc& desc);
  KernelInput& input(int role, size_t index, const MemoryDesc& desc, const Layout& layout);

  /// An input that is reordered into `packed` once. `plain` describes its row-major form under the
  /// dimensions of `packed`; by default it is row-major under those too.
  KernelInput& weight(int role, size_t index, const MemoryDesc& packed, MemoryDesc plain = {});

  KernelOutput& output(int role, size_t index, const MemoryDesc& desc);
  KernelOutput& output(int role, size_t index, const MemoryDesc& desc, const Layout& layout);

  /// An argument that lives in scratch for the length of a run.
  void temporary(int role, const MemoryDesc& desc);

  /// Makes input `index` what a sum post-op finds in output 0, which must be mapped already.
  void addend(size_t index);

  /// The kernel. Outputs that were not mapped count as skipped, so the call must not want them.
  Kernel kernel(const dnnl::primitive_desc_base& descriptor);

 private:
  struct Source {
    enum class From : uint8_t { input, output, scratch } from;
    size_t index;  ///< For scratch, the offset.
  };

  void bind(int role, const MemoryDesc& desc, Source source);

  Kernel kernel_;
  std::vector<Primitive::Argument> arguments_;
  std::vector<Source> sources_;
  std::optional<size_t> addend_;
};

/// Reorders a weight from `plain` to `packed`.
std::shared_ptr<const Packing> reorder_packing(const MemoryDesc& plain, const MemoryDesc& packed,
                                               size_t& held_bytes);

/// The default attributes, with post-ops that add a residual and then apply `activation`.
dnnl::primitive_attr epilogue_attributes(bool has_residual, const Activation& activation);

/// Marks every input as needing finite values, if oneDNN's `activation` could hide a NaN.
void guard_epilogue(Kernel& kernel, const Call& call, const Activation& activation);

/// One thread if about `multiply_adds` of work are not worth two, else all of them. Make
/// descriptors under a ThreadGuard of this many; the kernel keeps to it.
int one_or_all_threads(const Call& call, double multiply_adds);

/// Gives what `prepare` does. Unless that asks for others, its descriptors get the threads that the
/// sizes of the arrays merit. It declines where oneDNN lacks an implementation, and turns its
/// other errors into Tenon's.
Kernel prepare_guarded(const Call& call, FunctionRef<Kernel()> prepare);

/// Offers `Prepare`, a `Kernel(const T&, const Call&)`, as oneDNN's way to run T.
template <class T, Kernel (*Prepare)(const T&, const Call&)>
void implement(Registry& registry) {
  registry.implement<T>(
      Backend::onednn, +[](const T& op, const Call& call) {
        return prepare_guarded(call, [&] { return Prepare(op, call); });
      });
}

}  // namespace tenon::onednn
