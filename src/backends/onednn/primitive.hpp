#pragma once

#include <array>
#include <atomic>
#include <string>
#include <vector>

#include "backends/onednn/descs.hpp"

namespace tenon::onednn {

/// What every primitive is made with: the caller's scratch, and no lowering of precision.
dnnl::primitive_attr default_attributes();

/// A primitive that runs on raw pointers, from any number of threads at once.
///
/// It uses the threads that were available when its descriptor was made.
class Primitive {
 public:
  struct Argument {
    int role;  ///< DNNL_ARG_...
    MemoryDesc desc;
  };

  /// Declines if oneDNN has only a reference implementation, which native kernels beat.
  Primitive(const dnnl::primitive_desc_base& descriptor, std::vector<Argument> arguments);
  Primitive(const Primitive&) = delete;
  Primitive& operator=(const Primitive&) = delete;
  ~Primitive();

  /// Runs with one pointer per argument, and aligned scratch.
  void run(const void* const* pointers, void* scratch) const;

  const std::string& name() const { return name_; }
  size_t scratch_bytes() const { return scratch_bytes_; }
  /// An estimate of its generated code and tables.
  size_t held_bytes() const { return held_bytes_; }

 private:
  struct Bindings;

  dnnl::primitive primitive_;
  std::vector<Argument> arguments_;
  std::string name_;
  size_t scratch_bytes_;
  size_t held_bytes_;
  bool threads_meet_;
  /// Memory objects between runs. A run takes one set and only points it at new data.
  mutable std::array<std::atomic<Bindings*>, 16> idle_{};
};

}  // namespace tenon::onednn
