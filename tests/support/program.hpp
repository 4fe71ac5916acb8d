#pragma once

#include <string>
#include <vector>

namespace tenon::testing {

/// How a program ended, and what it wrote.
struct Outcome {
  int status = -1;  ///< -1 if a signal ended it.
  std::string out;
  std::string err;
};

struct ProgramOptions {
  std::string folder = ".";  ///< Where it runs.
  std::string out_path;      ///< Takes standard output in place of `Outcome::out`.
  std::string err_path;      ///< Likewise for standard error.
};

/// Runs a program to its end. The first of `words` is its path; no shell sees them.
Outcome run_program(const std::vector<std::string>& words, const ProgramOptions& options = {});

}  // namespace tenon::testing
