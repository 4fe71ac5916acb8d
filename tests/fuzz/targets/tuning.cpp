// The reader of tuning files. Whatever a file chooses, the answer must stay right.

#include "tenon/tuning.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include "fuzz/target.hpp"
#include "support/support.hpp"
#include "tenon/files.hpp"
#include "tenon/ops/conv.hpp"

namespace tenon::fuzz {
namespace {

NDArray layer(Backend backend) {
  static const NDArray x = testing::seeded({1, 8, 6, 6}, 1);
  static const NDArray weight = testing::seeded({8, 8, 3, 3}, 2);
  const Scope scope({.backend = backend, .threads = 1});
  return conv(x, weight, {.padding = {1}});
}

/// The file that the tuner writes here, and the same with each backend replacing the default.
std::vector<std::string> seeds() {
  clear_tuning();
  {
    const Tuner tuner({.seconds_per_call = 0});
    layer(Backend::automatic);
  }
  const testing::TemporaryFolder folder;
  save_tuning(folder / "tuning.json");
  clear_tuning();

  std::vector<std::string> files{folder.read("tuning.json")};
  const auto with = [](std::string file, const std::string& key, const std::string& value) {
    const size_t begin = file.find('"' + key + "\": ") + key.size() + 4;
    return file.replace(begin, file.find(",\n", begin) - begin, value);
  };
  for (const auto& [backend, implementation] : {std::pair{"native", "winograd:F(4,3)"},
                                                {"native", "im2col_gemm"},
                                                {"reference", "loops"}}) {
    std::string file = with(files[0], "replaces_default", "true");
    file = with(file, "backend", std::string("\"") + backend + '"');
    files.push_back(with(file, "implementation", std::string("\"") + implementation + '"'));
  }
  return files;
}

bool accepts(std::string_view bytes) {
  // A file in memory, since a disk would be most of the cost.
  static const int file = memfd_create("tuning", 0);
  demand(ftruncate(file, 0) == 0 && pwrite(file, bytes.data(), bytes.size(), 0) == ssize(bytes),
         "the file could not be written");
  if (!load_tuning("/proc/self/fd/" + std::to_string(file))) {
    demand(tuning_choices().empty(), "a refused file must change nothing");
    return false;
  }
  static const NDArray expected = layer(Backend::reference);
  demand(testing::near(layer(Backend::automatic), expected), "a choice changed the answer");
  clear_tuning();
  return true;
}

const AddTarget tuning("tuning", {seeds, accepts, change_number});

}  // namespace
}  // namespace tenon::fuzz
