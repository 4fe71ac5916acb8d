#pragma once

#include <cstddef>

// Memory straight from the operating system.

namespace tenon {

size_t page_bytes();

/// Fresh pages of zeros; null if the system has none.
void* map_pages(size_t bytes);
/// Gives back any whole pages of those.
void unmap_pages(void* first, size_t bytes);
/// Asks for huge pages behind a range, where the system allows them.
void prefer_huge_pages(void* first, size_t bytes);

/// Has malloc give back the pages that it holds idle.
void trim_heap();

}  // namespace tenon
