#include "core/platform/pages.hpp"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

namespace tenon {

size_t page_bytes() { return getpagesize(); }

void* map_pages(size_t bytes) {
  void* const first =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return first == MAP_FAILED ? nullptr : first;
}

void unmap_pages(void* first, size_t bytes) { munmap(first, bytes); }

void prefer_huge_pages(void* first, size_t bytes) { madvise(first, bytes, MADV_HUGEPAGE); }

void trim_heap() {
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
}

}  // namespace tenon
