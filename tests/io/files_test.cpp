#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "io/samples.hpp"
#include "support/support.hpp"
#include "tenon/io.hpp"

namespace tenon::testing {
namespace {

namespace fs = std::filesystem;

int64_t entries_in(const TemporaryFolder& folder) {
  return std::distance(fs::directory_iterator(folder.path()), {});
}

/// Makes this process's writes fail beyond a size, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST(AtomicFile, ShowsNothingUntilCommitted) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(entries_in(folder), 1);

  AtomicFile file(path);
  file.write("ne");
  file.write("w");
  EXPECT_EQ(folder.read("file"), "old");
  file.commit();
  EXPECT_EQ(folder.read("file"), "new");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicFile, LeavesTheOldFileWholeWhenAWriteFails) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "old");
  AtomicFile file(path);
  int failures = 0;
  const std::function<void()> saves[] = {
      [&] { save_npy(path, ones({1000})); }, [&] { save_safetensors(path, {{"w", ones({1000})}}); },
      [&] { file.write(std::string(4000, 'x')); }, [&] { file.commit(); }};
  for (const auto& save : saves) {
    const FileSizeLimit limit(1000);
    failures += throws(save, "cannot write", path) ? 1 : 0;
  }
  EXPECT_EQ(failures, 4);
  EXPECT_EQ(folder.read("file"), "old");
  EXPECT_EQ(entries_in(folder), 1);
}

TEST(AtomicFile, LeavesTheOldFileWholeWhenTheProcessIsKilled) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "old");
  const NDArray array = ones({1000});
  for (const bool as_npy : {true, false}) {
    const pid_t child = fork();
    ASSERT_GE(child, 0);
    if (child == 0) {
      const FileSizeLimit limit(1000);
      std::signal(SIGXFSZ, [](int /*signal*/) { std::raise(SIGKILL); });
      as_npy ? save_npy(path, array) : save_safetensors(path, {{"w", array}});
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    EXPECT_EQ(folder.read("file"), "old");
  }
  save_npy(path, array);
  EXPECT_TRUE(same(load_npy(path), array));
}

TEST(AtomicFile, KeepsLinksAndPermissions) {
  const TemporaryFolder folder;
  const fs::perms shared = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  fs::permissions(folder.write("inner/file", "old"), shared);
  fs::create_symlink("inner/file", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(folder.read("inner/file"), "new");
  EXPECT_EQ(fs::status(folder / "inner/file").permissions(), shared);

  const std::string longest_name(255, 'n');
  write_file(folder / longest_name, "new");
  EXPECT_EQ(folder.read(longest_name), "new");
}

TEST(Files, PassThroughAPipe) {
  const TemporaryFolder folder;
  const std::string pipe = folder / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const NDArray array = seeded({40000}, 1);
  const std::jthread writer([&] { save_npy(pipe, array); });
  EXPECT_TRUE(same(load_npy(pipe), array));
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST(Files, NameThePathAndTheCause) {
  const TemporaryFolder folder;
  EXPECT_TRUE(throws([&] { bytes_of(folder / "missing"); }, "missing", "No such file"));
  EXPECT_TRUE(throws([&] { bytes_of(folder.path()); }, folder.path(), "directory"));
  EXPECT_TRUE(throws([&] { write_file(folder / "no/file", ""); }, "no/file", "No such file"));
  EXPECT_TRUE(throws([&] { write_file(folder.path(), ""); }, folder.path(), "directory"));
  EXPECT_EQ(identify_file("\x08\x08\x12\x07pytorch"), "");
}

TEST(MappedFile, OutlivesItselfAndAReplacement) {
  const TemporaryFolder folder;
  const std::string path = folder.write("file", "abc");
  NDArray array;
  {
    const MappedFile file(path);
    const auto* bytes = reinterpret_cast<const uint8_t*>(file.bytes().data());
    array = borrow(bytes, {3}, {.owner = file.owner()});
  }
  write_file(path, "");
  EXPECT_TRUE(holds(array, {'a', 'b', 'c'}));
  EXPECT_EQ(bytes_of(path), "");
}

}  // namespace
}  // namespace tenon::testing
