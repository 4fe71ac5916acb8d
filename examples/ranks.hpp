#pragma once

// The training examples run under mpirun if tenon::mpi is built, and else as one process.

#ifdef EXAMPLES_WITH_MPI

#include <tenon/mpi.hpp>

namespace examples {
using tenon::mpi::DataParallel;
using tenon::mpi::Group;
}  // namespace examples

#else

#include <cstdlib>
#include <tenon/tenon.hpp>

namespace examples {

/// What the examples use of tenon::mpi::Group, for one rank.
struct Group {
  Group() {
    const char* const ranks = std::getenv("OMPI_COMM_WORLD_SIZE");
    if (ranks != nullptr && std::string(ranks) != "1")
      throw tenon::Unsupported("to run on several ranks, build with -DTENON_WITH_MPI=ON");
  }

  static int rank() { return 0; }
  static int size() { return 1; }
  static tenon::NDArray shard(const tenon::NDArray& batch) { return batch; }
  static tenon::Generator split(tenon::Generator& shared) {
    return tenon::Generator(tenon::Generator(shared.draw()).draw());
  }
  static bool any(bool condition) { return condition; }
  static double sum(double value) { return value; }
  static void together(const std::function<void()>& work) { work(); }
  static constexpr auto& save_checkpoint = tenon::save_checkpoint;
  static constexpr auto& load_checkpoint = tenon::load_checkpoint;
};

/// Likewise of tenon::mpi::DataParallel.
class DataParallel {
 public:
  struct Options {
    tenon::NamedArrays statistics;
  };

  DataParallel(const Group& /*group*/, tenon::NamedArrays parameters,
               const Options& /*options*/ = {})
      : parameters_(std::move(parameters)) {}

  tenon::NamedArrays grad(const tenon::NDArray& loss, int64_t /*samples*/) const {
    return tenon::grad(loss, parameters_);
  }

 private:
  tenon::NamedArrays parameters_;
};

}  // namespace examples

#endif
