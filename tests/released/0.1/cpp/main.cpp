// Usage: PROGRAM FILES SCRATCH [environment | record]
// "record" is how the release wrote FILES/cpp.safetensors.

#include <cmath>
#include <cstdio>
#include <filesystem>
#include <map>

#include "harness.hpp"

using namespace tenon;

namespace {

int failures = 0;
bool is_recording = false;
std::string files_folder, scratch_folder, part_name;
NamedArrays results;

std::map<std::string, void (*)()>& parts() {
  static std::map<std::string, void (*)()> all;
  return all;
}

/// The program is started with each of the variables set.
void check_environment() {
  const Settings settings = current_settings();
  CHECK(settings.backend == Backend::native);                  // TENON_BACKEND=native
  CHECK(settings.check == true);                               // TENON_CHECK=1
  CHECK(settings.log == Log::dispatch);                        // TENON_LOG=dispatch
  CHECK(cache_limits().bytes == 1234567);                      // TENON_CACHE_BYTES=1234567
  CHECK(num_threads() == 1);                                   // OMP_NUM_THREADS=1
  CHECK(system_info().simd.find("AVX") == std::string::npos);  // ONEDNN_MAX_CPU_ISA=SSE41
  CHECK(holds(relu(from_vector<float>({-1, 2})), {0, 2}));
}

}  // namespace

int add_part(const char* name, void (*part)()) { return parts().emplace(name, part).second; }

void check(bool holds, const char* what, const char* file, int line) {
  if (holds) return;
  ++failures;
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
}

bool near(const NDArray& actual, const NDArray& expected, double share) {
  if (actual.shape() != expected.shape() || actual.dtype() != expected.dtype()) return false;
  const std::vector<double> got = actual.astype(DType::f64).to_vector<double>();
  const std::vector<double> wanted = expected.astype(DType::f64).to_vector<double>();
  double largest = 0;
  for (const double value : wanted) largest = std::fmax(largest, std::fabs(value));
  const double bound = is_floating(expected.dtype()) ? share * largest : 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!(std::fabs(got[i] - wanted[i]) <= bound)) return false;
  }
  return true;
}

bool holds(const NDArray& array, std::initializer_list<double> values) {
  const NDArray flat = reshape(array.detach().astype(DType::f64), {array.size()});
  return near(flat, from_vector(std::vector<double>(values)), 1e-6);
}

bool is_as_released(const std::string& expression, const NDArray& actual) {
  std::string key = part_name + ":" + expression;
  std::erase(key, ' ');
  if (is_recording && !results.contains(key)) results[key] = actual.detach().copy();
  return near(actual.detach(), results.at(key));
}

NDArray wave(const Shape& shape, int phase) {
  std::vector<float> values(shape.product());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>((i * 37 + phase * 53 + 11) % 181) / 100 - 0.897F;
  }
  return from_vector(values, shape);
}

std::string stored(const std::string& name) { return files_folder + "/" + name; }
std::string scratch(const std::string& name) { return scratch_folder + "/" + name; }

int main(int count, char** words) {
  if (count < 3) return 2;
  files_folder = words[1];
  scratch_folder = words[2];
  const std::string mode = count > 3 ? words[3] : "";
  if (mode == "environment") {
    check_environment();
    return failures != 0;
  }
  std::filesystem::create_directories(scratch_folder);
  is_recording = mode == "record";
  if (!is_recording) results = load_safetensors(stored("cpp.safetensors"));
  for (const auto& [name, part] : parts()) {
    part_name = name;
    try {
      part();
    } catch (const std::exception& error) {
      check(false, error.what(), name.c_str(), 0);
    }
  }
  if (is_recording) save_safetensors(stored("cpp.safetensors"), results);
  std::printf("%zu parts, %d failures\n", parts().size(), failures);
  return failures != 0;
}
