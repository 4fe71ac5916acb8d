#pragma once

#include <cstddef>
#include <vector>

#include "core/buffer.hpp"

namespace tenon {

/// Memory that is in use from one step to another, both included.
struct Tenancy {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// Gives each an aligned offset, apart from those alive with it, and returns the bytes in all.
size_t plan_arena(std::vector<Tenancy>& tenancies);

/// The working memory of one run. Arenas are kept between runs, one for each that ran at once.
class Arena {
 public:
  explicit Arena(size_t bytes);
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena();

  std::byte* data() const { return memory_.buffer.get(); }

  /// Frees those that are not in use.
  static void release_idle();

  struct Memory {
    Buffer buffer;
    size_t bytes = 0;
  };

 private:
  Memory memory_;
};

}  // namespace tenon
