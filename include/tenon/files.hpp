#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tenon/error.hpp"

// For importers and exporters of other formats, Tenon's own among them. Failures throw FileError,
// which names the path.

namespace tenon {

/// A file that takes the place of `path` on `commit`, whole. Until then, and after any failure,
/// the old file is untouched. A device or a pipe, such as /dev/stdout, is written directly.
class TENON_API AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  /// Discards what was not committed.
  ~AtomicFile();

  void write(std::string_view bytes);
  /// Flushes the bytes to the disk and moves them into place.
  void commit();

 private:
  void discard();
  [[noreturn]] void give_up();

  std::string path_;
  std::string target_;
  std::string temporary_;
  int descriptor_ = -1;
};

/// Replaces the file at `path` with `bytes`, in one step or not at all.
TENON_API void write_file(const std::string& path, std::string_view bytes);

/// A file's bytes in read-only memory, for as long as a copy of this object or its `owner` lives.
/// A file of 4 MiB or more is mapped, and no one may shorten it while `bytes` are being read.
/// Replacing it, as AtomicFile does, is safe.
class TENON_API MappedFile {
 public:
  explicit MappedFile(const std::string& path);

  std::string_view bytes() const { return bytes_; }
  /// Keeps the bytes in place, as for BorrowOptions::owner.
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// Copies a part of `bytes` without drawing it into the process's memory. Throws if the file was
  /// written since it was opened.
  void read(size_t offset, size_t size, void* destination) const;

 private:
  struct Mapping;

  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  const Mapping* mapping_ = nullptr;
};

/// What a file that starts with `bytes` is, worded to follow "it is": "empty", "a Git LFS pointer
/// (...)", "a PyTorch pickle (...)". Empty if that is unknown. For a reader that has refused it.
TENON_API std::string identify_file(std::string_view bytes);

}  // namespace tenon
