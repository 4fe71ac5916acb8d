#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "onnx/models.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

/// Enough for the file to be read only when its weights are needed.
constexpr int64_t elements = 5 << 20;

void touch(const std::string& path) { ASSERT_EQ(utimensat(AT_FDCWD, path.c_str(), nullptr, 0), 0); }

/// A model that adds 3 to its input, from a weight that is in its own file or in another.
class ChangedFile : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    const std::string bytes(elements, '\3');
    const std::string data = GetParam() ? "data_location: EXTERNAL "
                                          "external_data { key: 'location' value: 'w.bin' }"
                                        : "raw_data: '" + bytes + "'";
    const std::string weight =
        "initializer { name: 'w' data_type: 2 dims: " + std::to_string(elements) + " " + data +
        " }";
    model_path_ = folder_.write("m.onnx", file_with_weight(weight, 2));
    path_ = GetParam() ? folder_.write("w.bin", bytes) : model_path_;
    // So that any change shows in the time, however coarse the clock.
    fs::last_write_time(path_, fs::last_write_time(path_) - std::chrono::hours(1));
  }

  static bool runs(const Model& model) {
    const NDArray y = model.run({{"x", zeros({1}, DType::u8)}})["y"];
    return all(equal(y, 3)).item<bool>();
  }

  static Verdict refuses(const Model& model) {
    return throws([&] { runs(model); }, "was written while it was in use");
  }

  /// Changes one weight, and neither the file's size nor its time.
  void overwrite() const {
    const auto time = fs::last_write_time(path_);
    std::fstream(path_, std::ios::in | std::ios::out).seekp(elements / 2).put('\4');
    fs::last_write_time(path_, time);
  }

  /// Whether `check` holds in a forked child, which starts once `in_parent` has run.
  static bool holds_in_child(const std::function<void()>& in_parent,
                             const std::function<bool()>& check) {
    int ends[2];
    if (pipe(ends) != 0) return false;
    const pid_t child = fork();
    if (child == 0) {
      close(ends[1]);
      char none = 0;
      _exit(read(ends[0], &none, 1) == 0 && check() ? 0 : 1);
    }
    in_parent();
    for (const int end : ends) close(end);
    int status = 1;
    return waitpid(child, &status, 0) == child && status == 0;
  }

  TemporaryFolder folder_;
  std::string model_path_;
  std::string path_;
};

INSTANTIATE_TEST_SUITE_P(External, ChangedFile, ::testing::Bool());

TEST_P(ChangedFile, AWriteThatKeepsSizeAndTimeIsSeen) {
  const Model model = load_onnx(model_path_);
  overwrite();
  EXPECT_TRUE(refuses(model));
  touch(path_);
  EXPECT_TRUE(refuses(model));
  EXPECT_FALSE(runs(load_onnx(model_path_)));
}

TEST_P(ChangedFile, AWriteThroughAMappingIsSeen) {
  const Model model = load_onnx(model_path_);
  const int file = open(path_.c_str(), O_RDWR);
  void* const bytes = mmap(nullptr, elements, PROT_WRITE, MAP_SHARED, file, 0);
  ASSERT_NE(bytes, MAP_FAILED);
  static_cast<char*>(bytes)[elements / 2] = 4;
  munmap(bytes, elements);
  close(file);
  EXPECT_TRUE(refuses(model));
}

TEST_P(ChangedFile, AFileThatIsCutShortIsAnErrorAndNoSignal) {
  const Model model = load_onnx(model_path_);
  fs::resize_file(path_, 0);
  EXPECT_TRUE(refuses(model));
}

TEST_P(ChangedFile, WhatLeavesTheBytesAloneLeavesItRunning) {
  const std::string link = folder_ / "link";
  const std::string moved = folder_ / "moved";
  const std::function<void()> changes[] = {
      [&] { touch(path_); },
      [&] { fs::permissions(path_, fs::perms::none); },
      [&] { fs::create_hard_link(path_, link); },
      [&] { fs::rename(path_, moved); },
      [&] { fs::rename(folder_.write("other", "other"), moved); },
      [&] { fs::remove(link); },
  };
  std::vector<Model> models;
  for (size_t i = 0; i <= std::size(changes); ++i) models.push_back(load_onnx(model_path_));
  for (size_t i = 0; i < std::size(changes); ++i) {
    changes[i]();
    EXPECT_TRUE(runs(models[i])) << i;
  }
  EXPECT_TRUE(runs(models.back()));
}

TEST_P(ChangedFile, ATouchDuringTheReadsIsNoWrite) {
  const MappedFile file(path_);
  const std::jthread toucher([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) touch(path_);
  });
  char byte = 0;
  for (int i = 0; i < 2000; ++i) file.read(elements / 2, 1, &byte);
  EXPECT_EQ(byte, 3);
}

TEST_P(ChangedFile, AForkedChildLearnsOfWhatItsParentHasSeen) {
  std::optional<Model> first = load_onnx(model_path_);
  EXPECT_TRUE(holds_in_child(
      [&] {
        touch(path_);
        EXPECT_TRUE(runs(*first));
        first.reset();
        touch(path_);
      },
      [&] { return runs(*first); }));

  const Model second = load_onnx(model_path_);
  EXPECT_TRUE(holds_in_child(
      [&] {
        overwrite();
        EXPECT_TRUE(refuses(second));
      },
      [&] { return static_cast<bool>(refuses(second)); }));
}

TEST_P(ChangedFile, FilesBeyondThoseThatAreWatchedAreGuardedToo) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  std::vector<MappedFile> others;
  for (int i = 0; i < 1024; ++i) {
    const std::string path = folder_.write("hollow" + std::to_string(i), "");
    fs::resize_file(path, 4 << 20);
    others.emplace_back(path);
  }
  const Model touched = load_onnx(model_path_);
  const Model written = load_onnx(model_path_);
  touch(path_);
  EXPECT_TRUE(runs(touched));
  overwrite();
  EXPECT_TRUE(refuses(written));
}

}  // namespace
}  // namespace tenon::testing
