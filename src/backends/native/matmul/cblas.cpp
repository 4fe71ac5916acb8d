#include "backends/native/matmul/cblas.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <sstream>
#include <thread>
#include <vector>

#include "core/locks.hpp"
#include "core/platform/pages.hpp"

namespace tenon::native {

#if defined(TENON_BLAS_MKL) || defined(TENON_BLAS_BLIS) || defined(TENON_BLAS_GENERIC)
BlasCall::BlasCall() = default;
BlasCall::~BlasCall() = default;
#endif

#if defined(TENON_BLAS_MKL)

std::string blas_description() {
  std::array<char, 256> text{};
  mkl_get_version_string(text.data(), text.size() - 1);
  const std::string padded = text.data();
  return padded.substr(0, padded.find_last_not_of(' ') + 1);
}

#elif defined(TENON_BLAS_BLIS)

extern "C" const char* bli_info_get_version_str();

std::string blas_description() { return std::string("BLIS ") + bli_info_get_version_str(); }

#elif defined(TENON_BLAS_GENERIC)

std::string blas_description() { return "generic CBLAS"; }

#else

extern "C" void* blas_memory_alloc(int position);
extern "C" void blas_memory_free(void* buffer);

namespace {

constinit std::atomic<size_t> calls_in_progress = 0;
constinit std::atomic<size_t> buffers_made = 0;

bool has_room_for_a_buffer() {
  constexpr size_t bytes = size_t{129} << 20;
  void* const trial = map_pages(bytes);
  if (trial != nullptr) unmap_pages(trial, bytes);
  return trial != nullptr;
}

/// OpenBLAS maps a buffer for each call in progress, and keeps them for good. It makes a new one
/// when all are taken, so this takes them until `count` different ones have been seen.
size_t make_buffers(size_t count) {
  static auto* const seen = new std::vector<void*>;
  seen->reserve(count);
  std::vector<void*> taken;
  taken.reserve(count);
  while (seen->size() < count && has_room_for_a_buffer()) {
    void* const buffer = taken.emplace_back(blas_memory_alloc(0));
    if (std::ranges::find(*seen, buffer) == seen->end()) seen->push_back(buffer);
  }
  for (void* const buffer : taken) blas_memory_free(buffer);
  return seen->size();
}

/// Counts a call, if there is a buffer for it. Otherwise gives the number that it would need.
size_t try_to_begin() {
  const size_t count = ++calls_in_progress;
  if (count <= buffers_made) return 0;
  --calls_in_progress;
  return count;
}

const char* threading() {
  switch (openblas_get_parallel()) {
    case OPENBLAS_OPENMP: return "OpenMP";
    case OPENBLAS_SEQUENTIAL: return "sequential";
    default: return "pthreads: not suitable, its threads compete with OpenMP's";
  }
}

}  // namespace

BlasCall::BlasCall() {
  if (try_to_begin() == 0) return;
  const Lock lock(Guarded::pool);
  const size_t needed = try_to_begin();
  if (needed == 0) return;
  // A call that found all buffers taken meanwhile would make one unchecked. Those that a forked
  // child still counts never end.
  buffers_made = 0;
  while (calls_in_progress > 0 && !is_forked_child()) std::this_thread::yield();
  const size_t made = make_buffers(needed);
  has_room_ = made > 0;
  if (has_room_) ++calls_in_progress;
  buffers_made = made;
}

BlasCall::~BlasCall() {
  if (has_room_) --calls_in_progress;
}

std::string blas_description() {
  std::string name;
  std::string version;
  std::istringstream(openblas_get_config()) >> name >> version;
  return name + " " + version + " (core " + openblas_get_corename() + ", " + threading() + ")";
}

#endif

}  // namespace tenon::native
