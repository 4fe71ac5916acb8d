#include "cli/sample_arguments.hpp"

#include <algorithm>
#include <filesystem>

#include "cli/arrays.hpp"
#include "cli/text.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::cli {
namespace {

bool is_sample(const std::filesystem::directory_entry& entry) {
  const std::string name = entry.path().filename();
  std::error_code ignored;
  // macOS keeps a file's attributes in "._NAME", and an editor its lock in ".#NAME".
  if (name.starts_with("._") || name.starts_with(".#") || entry.is_directory(ignored)) return false;
  return has_extension(name, ".npy") || has_extension(name, ".npz") ||
         has_extension(name, ".safetensors");
}

std::vector<std::string> files_at(const std::string& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return {path};
  std::vector<std::string> files;
  for (const auto& entry : std::filesystem::directory_iterator(path, error)) {
    if (is_sample(entry)) files.push_back(entry.path());
  }
  if (error) throw FileError("cannot read " + quote(path) + ": " + error.message());
  if (files.empty()) {
    throw InvalidArgument("there are no samples in " + quote(path) +
                          ": no .npy, .npz or .safetensors file");
  }
  std::ranges::sort(files);
  return files;
}

int64_t rows_of(const NamedArrays& arrays, const std::string& file) {
  int64_t rows = 0;
  for (const auto& [name, array] : arrays) {
    if (array.rank() == 0 || array.size(0) == 0 || (rows > 0 && array.size(0) != rows)) {
      throw InvalidArgument("--batch needs arrays with the same, nonzero number of rows, but " +
                            quote(name) + " in " + quote(file) + " is " + type_text(array));
    }
    rows = array.size(0);
  }
  return rows;
}

}  // namespace

void SampleArguments::declare(const Arguments& arguments) {
  const Arguments samples = arguments.under("SAMPLES");
  samples.add(paths_,
              {"-s,--samples", "PATH",
               "A .npy, .npz or .safetensors file with one run's inputs, or a folder of such",
               /*required=*/true});
  samples.add(batch_, {.names = "--batch",
                       .value = "N",
                       .help = "Cut each file into samples of N rows along the first axis",
                       .least = 1});
}

std::vector<NamedArrays> SampleArguments::read(const std::vector<ValueInfo>& inputs) const {
  std::vector<NamedArrays> samples;
  for (const std::string& path : paths_) {
    for (const std::string& file : files_at(path)) {
      const NamedArrays arrays = read_arrays({file}, {inputs, "input"});
      if (!batch_ || arrays.empty()) {
        samples.push_back(arrays);
        continue;
      }
      for (int64_t row = 0, rows = rows_of(arrays, file); row < rows; row += *batch_) {
        NamedArrays& sample = samples.emplace_back();
        for (const auto& [name, array] : arrays) {
          sample[name] = slice(array, 0, row, std::min(row + *batch_, rows));
        }
      }
    }
  }
  return samples;
}

}  // namespace tenon::cli
