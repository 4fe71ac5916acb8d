#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "tenon/error.hpp"

// What readers and writers of any format need. Failures throw FileError, which names the path.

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
/// No one may shorten the file meanwhile; replacing it, as AtomicFile does, is safe.
class TENON_API MappedFile {
 public:
  explicit MappedFile(const std::string& path);

  std::string_view bytes() const { return bytes_; }
  /// Keeps the bytes in place, as for BorrowOptions::owner.
  const std::shared_ptr<const void>& owner() const { return owner_; }
  /// Lets a part of `bytes` leave the process's memory. It is read again if it is needed.
  void release(std::string_view part) const;

 private:
  std::shared_ptr<const void> owner_;
  std::string_view bytes_;
  bool is_mapped_ = false;
};

/// What a file that starts with `bytes` is, worded to follow "it is": "empty", "a Git LFS pointer
/// (...)", "a PyTorch pickle (...)". Empty if that is unknown. For a reader that has refused it.
TENON_API std::string identify_file(std::string_view bytes);

}  // namespace tenon
