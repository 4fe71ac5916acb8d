// The jobs of jobs_test.cpp: mpi_job SCENARIO [CHECKPOINT]. Each rank prints how it fared.

#include <mpi.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <tenon/mpi.hpp>
#include <tenon/tenon.hpp>

namespace {

using tenon::NDArray;
using tenon::mpi::Group;

void say(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
}

/// Trains up to step `last`, from the checkpoint if there is one, and saves after each step.
void train(const Group& group, const std::string& path, int64_t last,
           const std::function<void(int64_t step)>& before_step = {}) {
  const tenon::NamedArrays weights{{"w", tenon::randn({300, 200}, group.rank()) * 0.1}};
  tenon::Sgd optimizer(weights, 0.5, {.momentum = 0.9});
  tenon::mpi::DataParallel parallel(group, weights);
  const tenon::TrainingState state{weights, {&optimizer}};
  if (group.any(std::filesystem::exists(path))) group.load_checkpoint(path, state);
  while (optimizer.steps() < last) {
    if (before_step) before_step(optimizer.steps() + 1);
    const NDArray x = group.shard(tenon::randn({7, 200}, 100 + optimizer.steps()));
    optimizer.step(parallel.grad(mean(square(linear(x, weights["w"]))), x.size(0)));
    group.save_checkpoint(path, state);
  }
  say("finished on " + std::to_string(group.size()));
}

/// The file-size limit ends the process with a signal when half of a checkpoint is written.
void die_in_next_save() {
  const rlimit no_core{0, 0}, half{240000, 240000};
  setrlimit(RLIMIT_CORE, &no_core);
  setrlimit(RLIMIT_FSIZE, &half);
  std::signal(SIGXFSZ, [](int /*signal*/) { std::raise(SIGKILL); });
}

void break_at_step_4(const std::string& scenario, const std::string& path) {
  const Group group;
  // In which no one waits for the rank that leaves.
  const Group idle;
  train(group, path, 6, [&](int64_t step) {
    if (step != 4) return;
    if (scenario == "killed_saving" && group.rank() == 0) die_in_next_save();
    if (group.rank() != 1) return;
    if (scenario == "throws") throw std::runtime_error("a bad sample");
    if (scenario == "exits") std::exit(0);
    if (scenario == "killed") std::raise(SIGKILL);
  });
}

void as_guest(const std::string& path) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  // A message of the host's is under way all the while.
  int sent = 40 + rank, received = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);

  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &part);
  train(Group({.communicator = MPI_Comm_c2f(part)}), path + std::to_string(rank / 2), 2);

  MPI_Send(&sent, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(part, &handler);
  if (received == sent && handler == MPI_ERRORS_ARE_FATAL) say("the host is undisturbed");

  const Group outliving;
  MPI_Finalize();
  for (const auto& late : std::initializer_list<std::function<void()>>{
           [&] { outliving.any(true); }, [] { const Group another; }}) {
    try {
      late();
    } catch (const tenon::Error& error) {
      say(error.what());
    }
  }
}

void in_turn(const std::string& path) {
  train(Group(), path, 1);
  const Group second;
  const pid_t child = fork();
  if (child == 0) std::exit(0);
  waitpid(child, nullptr, 0);
  train(second, path, 2);
  int is_initialized = 0;
  MPI_Initialized(&is_initialized);
  say(is_initialized != 0 ? "with MPI" : "without MPI");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string& scenario = words.at(0);
  if (scenario == "until")
    train(Group(), words.at(1), std::stoi(words.at(2)));
  else if (scenario == "guest")
    as_guest(words.at(1));
  else if (scenario == "in_turn")
    in_turn(words.at(1));
  else
    break_at_step_4(scenario, words.at(1));
  return 0;
} catch (const std::exception& error) {
  say(std::string("caught: ") + error.what());
  return 3;
}
