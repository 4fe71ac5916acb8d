#include "core/platform/windowed_pages.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "core/platform/pages.hpp"

namespace tenon {
namespace {

/// A process may have 65,530 mappings, most of which must be left to others.
constexpr int most_windowed = 4096;

constinit std::atomic<int> windowed_count = 0;
constinit std::atomic<uint64_t> forks_begun = 0;
/// The kernel's table of this process's pages; negative until it is opened.
constinit std::atomic<int> page_table = -1;

[[gnu::constructor]] void count_forks() {
  const auto forget_parents_table = [] {
    if (const int file = page_table.exchange(-1); file >= 0) close(file);
  };
  pthread_atfork([] { ++forks_begun; }, nullptr, forget_parents_table);
}

int open_page_table() {
  int known = page_table;
  if (known >= 0) return known;
  const int opened = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (opened < 0 || page_table.compare_exchange_strong(known, opened)) return opened;
  close(opened);
  return known;
}

/// Whether an entry of that table is a page, in memory or swapped out, that belongs to no file.
bool is_private_page(uint64_t entry) { return entry >> 62 != 0 && (entry >> 61 & 1) == 0; }

}  // namespace

WindowedPages::WindowedPages(size_t bytes) : bytes_(bytes), forks_(forks_begun) {
  ++windowed_count;
}

WindowedPages::~WindowedPages() {
  for (std::byte* const mapping : mappings_) {
    if (mapping != nullptr) unmap_pages(mapping, bytes_);
  }
  --windowed_count;
}

std::unique_ptr<WindowedPages> WindowedPages::try_to_map(size_t bytes) {
  // Passing the limit on the size of files would end the process.
  rlimit limit{};
  if (windowed_count >= most_windowed || getrlimit(RLIMIT_FSIZE, &limit) != 0 ||
      bytes > limit.rlim_cur)
    return nullptr;
  std::unique_ptr<WindowedPages> pages(new WindowedPages(bytes));
  const int file = memfd_create("tenon", MFD_CLOEXEC);
  if (file < 0) return nullptr;
  bool is_whole = ftruncate(file, static_cast<off_t>(bytes)) == 0;
  for (size_t i = 0; is_whole && i <= window_count; ++i) {
    const int flags = i < window_count ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED | MAP_POPULATE;
    void* const mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, file, 0);
    is_whole = mapping != MAP_FAILED;
    if (is_whole) pages->mappings_[i] = static_cast<std::byte*>(mapping);
  }
  close(file);
  return is_whole ? std::move(pages) : nullptr;
}

std::unique_ptr<WindowedPages> WindowedPages::map(size_t bytes) {
  // Sandboxes and emulators may have no table of pages, or one that is made up.
  static constinit std::atomic<bool> sees_writes = false;
  if (!sees_writes) {
    const std::unique_ptr<WindowedPages> trial = try_to_map(1);
    if (!trial || !trial->is_clear(0)) return nullptr;
    *trial->window(0) = std::byte{1};
    if (trial->is_clear(0)) return nullptr;
    sees_writes = true;
  }
  return try_to_map(bytes);
}

bool WindowedPages::is_clear(size_t index) const {
  const size_t first = reinterpret_cast<uintptr_t>(window(index)) / page_bytes();
  const size_t pages = (bytes_ + page_bytes() - 1) / page_bytes();
  std::array<uint64_t, 512> entries;
  for (size_t done = 0; done < pages; done += entries.size()) {
    const size_t count = std::min(entries.size(), pages - done);
    const auto position = static_cast<off_t>((first + done) * sizeof(uint64_t));
    const auto bytes = static_cast<ssize_t>(count * sizeof(uint64_t));
    if (pread(open_page_table(), entries.data(), bytes, position) != bytes ||
        std::any_of(entries.begin(), entries.begin() + count, is_private_page)) {
      return false;
    }
  }
  return true;
}

bool WindowedPages::clear(size_t index) const {
  return madvise(window(index), bytes_, MADV_DONTNEED) == 0;
}

bool WindowedPages::is_writable() const { return forks_ == forks_begun; }

}  // namespace tenon
