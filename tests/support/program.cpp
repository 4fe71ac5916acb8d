#include "support/program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <system_error>

#include "support/temporary_folder.hpp"

namespace tenon::testing {

Outcome run_program(const std::vector<std::string>& words, const ProgramOptions& options) {
  const TemporaryFolder streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const auto redirect = [&](int stream, const char* name, const std::string& chosen) {
    const std::string captured = streams.write(name, "");
    const std::string& path = chosen.empty() ? captured : chosen;
    posix_spawn_file_actions_addopen(&actions, stream, path.c_str(), O_WRONLY | O_NOCTTY, 0);
  };
  redirect(STDOUT_FILENO, "out", options.out_path);
  redirect(STDERR_FILENO, "err", options.err_path);
  posix_spawn_file_actions_addchdir_np(&actions, options.folder.c_str());

  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawn(&child, pointers[0], &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);
  int status = 0;
  if (waitpid(child, &status, 0) != child) throw std::system_error(errno, std::generic_category());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, streams.read("out"), streams.read("err")};
}

}  // namespace tenon::testing
