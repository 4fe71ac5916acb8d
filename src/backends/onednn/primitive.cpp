#include "backends/onednn/primitive.hpp"

#include <memory>

#include "core/parallel.hpp"
#include "runtime/dispatch/exit_watch.hpp"
#include "runtime/dispatch/kernel.hpp"

namespace tenon::onednn {
namespace {

/// oneDNN does not report what a primitive holds. These are near the most that each kind kept
/// resident with oneDNN 3.13 on AVX2 and AVX-512, and tests/embedding holds them to that.
size_t typical_bytes(dnnl::primitive::kind kind) {
  using Kind = dnnl::primitive::kind;
  constexpr size_t kibibyte = 1024;
  switch (kind) {
    case Kind::matmul:  // Mostly its tables of micro-kernel descriptors, at any size.
    case Kind::inner_product:
    case Kind::rnn: return 448 * kibibyte;
    case Kind::deconvolution: return 144 * kibibyte;
    case Kind::convolution: return 96 * kibibyte;
    case Kind::pooling: return 48 * kibibyte;
    case Kind::reorder: return 16 * kibibyte;
    default: return 24 * kibibyte;
  }
}

/// Threads that add up each other's partial sums wait for each other, so they must all exist.
bool may_have_barriers(dnnl::primitive::kind kind) {
  using Kind = dnnl::primitive::kind;
  switch (kind) {
    case Kind::binary:
    case Kind::concat:
    case Kind::eltwise:
    case Kind::lrn:
    case Kind::pooling:
    case Kind::reduction:
    case Kind::reorder:
    case Kind::resampling:
    case Kind::softmax:
    case Kind::sum: return false;
    default: return true;
  }
}

/// An exception leaves an entry in oneDNN's cache that fails every later attempt, and whose key
/// points into `descriptor`. So the cache is emptied while that still lives.
dnnl::primitive create(const dnnl::primitive_desc_base& descriptor) {
  try {
    return {descriptor.get()};
  } catch (const std::bad_alloc&) {
    const int capacity = dnnl::get_primitive_cache_capacity();
    dnnl::set_primitive_cache_capacity(0);
    dnnl::set_primitive_cache_capacity(capacity);
    throw;
  }
}

}  // namespace

dnnl::primitive_attr default_attributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

struct Primitive::Bindings {
  explicit Bindings(const std::vector<Argument>& wanted) : stream(engine()) {
    for (const Argument& argument : wanted) {
      memories.emplace_back(argument.desc, engine(), static_cast<void*>(nullptr));
      arguments.push_back({argument.role, memories.back().get()});
    }
  }

  dnnl::stream stream;
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;
};

Primitive::Primitive(const dnnl::primitive_desc_base& descriptor, std::vector<Argument> arguments)
    : arguments_(std::move(arguments)),
      name_(descriptor.impl_info_str()),
      scratch_bytes_(descriptor.scratchpad_desc().get_size()),
      held_bytes_(typical_bytes(descriptor.get_kind())),
      threads_meet_(may_have_barriers(descriptor.get_kind())) {
  decline_unless(name_.find("ref") == std::string::npos, "has only the slow implementation ",
                 name_);
  decline_unless(
      descriptor.get_kind() != dnnl::primitive::kind::convolution || !name_.ends_with("sse41"),
      "has only ", name_, ", which crashes on arrays that are not aligned");
  primitive_ = create(descriptor);
  if (scratch_bytes_ > 0) arguments_.push_back({DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc()});
}

Primitive::~Primitive() {
  for (std::atomic<Bindings*>& slot : idle_) delete slot.load();
}

void Primitive::run(const void* const* pointers, void* scratch) const {
  // A compiled function keeps its primitives. Only those built on GEMM run code that is not theirs.
  if (is_onednn_gone() && name_.find("gemm") != std::string::npos && !name_.starts_with("brg")) {
    fail<Unsupported>("oneDNN's ", name_, " cannot run, since the process is ending");
  }
  if (threads_meet_) require_threads(available_threads());
  std::unique_ptr<Bindings> bindings;
  for (size_t i = 0; i < idle_.size() && !bindings; ++i) bindings.reset(idle_[i].exchange(nullptr));
  try {
    if (!bindings) bindings = std::make_unique<Bindings>(arguments_);
    for (const dnnl_exec_arg_t& argument : bindings->arguments) {
      void* const data =
          argument.arg == DNNL_ARG_SCRATCHPAD ? scratch : const_cast<void*>(*pointers++);
      dnnl::error::wrap_c_api(dnnl_memory_set_data_handle(argument.memory, data), "could not bind");
    }
    const int count = static_cast<int>(bindings->arguments.size());
    dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), bindings->stream.get(), count,
                                                   bindings->arguments.data()),
                            "could not run");
  } catch (const dnnl::error& error) {
    require<OutOfMemory>(error.status != dnnl_out_of_memory, "oneDNN ran out of memory in ", name_);
    fail<Error>("oneDNN ", error.what(), " ", name_, " (status ", static_cast<int>(error.status),
                ")");
  }
  Bindings* const returned = bindings.release();
  for (std::atomic<Bindings*>& slot : idle_) {
    Bindings* vacant = nullptr;
    if (slot.compare_exchange_strong(vacant, returned)) return;
  }
  delete returned;
}

}  // namespace tenon::onednn
