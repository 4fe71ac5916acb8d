#pragma once

#include "cli/arguments.hpp"
#include "cli/input_source.hpp"

namespace tenon::cli {

/// The options that give a model its inputs: from files, and made up where there are none.
class InputArguments {
 public:
  /// Declares only the option that names files.
  void declare_files(const Arguments& arguments);
  void declare(const Arguments& arguments);

  bool is_given() const {
    return !files_.empty() || !dimensions_.empty() || !shapes_.empty() || seed_ != 0;
  }
  /// The inputs that the files hold.
  NamedArrays read(const Model& model) const;
  /// Those, and generated ones for the rest.
  InputSource source(const Model& model) const;
  /// The same for a command that takes no ranges.
  InputSource fixed_source(const Model& model) const;

 private:
  std::vector<std::string> files_;
  std::vector<std::string> dimensions_;
  std::vector<std::string> shapes_;
  int seed_ = 0;
};

}  // namespace tenon::cli
