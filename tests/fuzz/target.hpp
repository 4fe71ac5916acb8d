#pragma once

#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::fuzz {

using Random = std::mt19937_64;

/// A reader of files, and how to try it.
struct Target {
  /// Valid files to start from.
  std::vector<std::string> (*seeds)();
  /// Reads the bytes and uses what they hold. Gives false if Tenon refused them in the documented
  /// way, and throws on any other outcome.
  bool (*accepts)(std::string_view bytes);
  /// Makes one change that suits the format.
  std::string (*mutate)(std::string bytes, Random& random);
};

std::map<std::string, Target>& targets();

/// Adds a target before `main` begins.
struct AddTarget {
  AddTarget(const std::string& name, const Target& target) { targets()[name] = target; }
};

/// Throws std::logic_error unless the condition holds.
void demand(bool condition, const std::string& what);

/// A small number, or one at the edge of some integer type.
int64_t awkward_integer(Random& random);

/// Replaces one decimal number in the text with an awkward one.
std::string change_number(std::string text, Random& random);

/// Changes a byte, or cuts or repeats a stretch.
std::string change_bytes(std::string bytes, Random& random);

}  // namespace tenon::fuzz
