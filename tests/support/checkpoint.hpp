#pragma once

#include <string>

namespace tenon::testing {

/// Makes a folder with a seeded Llama: 2 layers of width 64, 4 heads on 2 key heads, 100 tokens of
/// which 99 ends a text, and a context of 600. Gives the folder's path.
std::string write_small_checkpoint(const std::string& folder);

}  // namespace tenon::testing
