#pragma once

#include <string>
#include <string_view>

namespace tenon::testing {

/// A new, empty folder that is removed with all its contents at the end of its life.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  /// The path of an entry, which need not exist.
  std::string operator/(std::string_view name) const;

  /// Writes a file, with the folders that lead to it, and gives its path.
  std::string write(std::string_view name, std::string_view bytes) const;
  /// The contents of a file.
  std::string read(std::string_view name) const;

 private:
  std::string path_;
};

}  // namespace tenon::testing
