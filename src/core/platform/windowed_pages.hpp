#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace tenon {

/// Memory that can also be seen through a few windows, at other addresses. A write through a window
/// goes to a page of its own, and so changes neither the memory nor what the other windows show.
class WindowedPages {
 public:
  static constexpr size_t window_count = 3;

  /// Null if the system cannot give such memory, or cannot tell when a window was written.
  static std::unique_ptr<WindowedPages> map(size_t bytes);

  WindowedPages(const WindowedPages&) = delete;
  WindowedPages& operator=(const WindowedPages&) = delete;
  ~WindowedPages();

  std::byte* data() const { return mappings_[window_count]; }
  std::byte* window(size_t index) const { return mappings_[index]; }

  /// Whether the window shows the memory and nothing else.
  bool is_clear(size_t index) const;
  /// Forgets the writes to a window, and tells whether it could.
  bool clear(size_t index) const;
  /// After a fork two processes have the memory, and neither may write it.
  bool is_writable() const;

 private:
  explicit WindowedPages(size_t bytes);

  static std::unique_ptr<WindowedPages> try_to_map(size_t bytes);

  size_t bytes_;
  uint64_t forks_;
  std::array<std::byte*, window_count + 1> mappings_{};
};

}  // namespace tenon
