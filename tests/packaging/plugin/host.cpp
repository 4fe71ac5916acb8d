// Stands for Python after `import torch`: a program that already holds the system's libstdc++ and
// a running OpenMP pool, and only then loads a module that uses Tenon.

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

// Declared here because clang's -fopenmp would bring another runtime.
extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming): the runtime's name.
void GOMP_parallel(void (*body)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_max_threads();
void omp_set_num_threads(int threads);
}

namespace {

void expect(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s\n", claim);
  std::exit(1);
}

int count_libraries(std::initializer_list<std::string_view> name_parts) {
  std::vector<std::string> names;
  const auto collect = [](dl_phdr_info* library, size_t, void* list) {
    const std::filesystem::path path = library->dlpi_name;
    static_cast<std::vector<std::string>*>(list)->push_back(path.filename());
    return 0;
  };
  dl_iterate_phdr(collect, &names);
  int count = 0;
  for (const std::string& name : names) {
    for (const std::string_view part : name_parts) count += name.find(part) != std::string::npos;
  }
  return count;
}

auto count_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

void run_parallel_region(int threads) {
  GOMP_parallel([](void*) {}, nullptr, threads, 0);
}

}  // namespace

int main(int argc, char** argv) {
  expect(argc == 2, "the only argument is the plugin's path");
  constexpr int host_setting = 3;
  constexpr int pool_size = 2;
  omp_set_num_threads(host_setting);
  run_parallel_region(pool_size);
  const auto threads_before = count_threads();

  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  expect(plugin != nullptr, dlerror());
  const auto convolve = reinterpret_cast<bool (*)(int)>(dlsym(plugin, "convolve"));
  expect(convolve != nullptr, dlerror());
  expect(convolve(pool_size), "the convolution is right");

  expect(count_libraries({"stdc++"}) == 1, "the process has one libstdc++");
  expect(count_libraries({"gomp", "-omp.", "libomp", "iomp"}) == 1, "it has one OpenMP runtime");
  expect(count_threads() < threads_before + pool_size, "Tenon and oneDNN share one team");
  expect(omp_get_max_threads() == host_setting, "the host's thread count is as it was");

  expect(dlclose(plugin) == 0, "the plugin unloads");
  run_parallel_region(pool_size);
}
