#pragma once

#include <string>

#include "tenon/files.hpp"

namespace tenon::testing {

/// The path of a file that make_files.py wrote.
inline std::string sample(const std::string& name) { return "tests/io/files/" + name; }

inline std::string bytes_of(const std::string& path) {
  return std::string(MappedFile(path).bytes());
}

}  // namespace tenon::testing
