#pragma once

#include <functional>
#include <optional>

#include "tenon/checkpoint.hpp"

// Training on several processes, in the library tenon::mpi. A call that is marked "collective" must
// be made by every rank, in the same order. Ranks that make different ones all get an error.

namespace tenon::mpi {

namespace detail {
class Channel;
}  // namespace detail

/// Another rank threw or left the group. The message names it, with its error if that is known.
class TENON_API RankFailure : public Error {
 public:
  using Error::Error;
};

struct GroupOptions {
  /// The ranks that take part, as `MPI_Comm_c2f(communicator)`; by default all.
  std::optional<int> communicator = {};
};

/// The processes that train one model. It serves one thread at a time.
class TENON_API Group {
 public:
  /// Collective. Under mpirun it initialises MPI if the host has not, and then finalises it at
  /// exit. Otherwise, unless the host has initialised MPI, it is one rank and never calls MPI.
  explicit Group(const GroupOptions& options = {});
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  /// Waits for each other rank's next collective call, which throws unless it is this one too.
  ~Group();

  /// This process's number, from 0.
  int rank() const;
  int size() const;

  /// This rank's rows of a batch that all ranks hold, as a view. The first ranks get one more if
  /// the rows do not divide evenly, so a later one may get none.
  NDArray shard(const NDArray& batch) const;
  /// A generator that differs between ranks, as for dropout, from one draw of one that they share.
  Generator split(Generator& shared) const;

  /// Collective. Whether any rank gives true, as when one was asked to stop.
  bool any(bool condition) const;
  /// Collective. The sum of the ranks' values, with the same bits on each.
  double sum(double value) const;
  /// Collective. Runs `work` on each rank. If it throws on one, the others throw RankFailure.
  void together(const std::function<void()>& work) const;
  /// Collective. Overwrites the arrays with those of rank 0. If the ranks' names, shapes or dtypes
  /// differ, all throw and nothing changes.
  void broadcast(const NamedArrays& arrays) const;

  /// Collective. Rank 0 does as `tenon::save_checkpoint`; if it cannot, all throw.
  void save_checkpoint(const std::string& path, const TrainingState& state,
                       const Metadata& metadata = {}) const;
  /// Collective. Rank 0 does as `tenon::load_checkpoint`, and the others get its state and
  /// metadata, so they need not see the file. Any number of ranks may have written it.
  Metadata load_checkpoint(const std::string& path, const TrainingState& state) const;

 private:
  friend class DataParallel;

  std::shared_ptr<detail::Channel> channel_;
};

struct DataParallelOptions {
  /// Arrays that each rank's forward pass updates, such as a batch norm's running mean. They are
  /// averaged with the gradients; integers come from the first rank that has samples.
  NamedArrays statistics = {};
  /// Gradients travel together until they have this many bytes.
  size_t bucket_bytes = size_t{4} << 20;
};

/// What one averaging of gradients cost this rank.
struct Traffic {
  size_t bytes = 0;  ///< In all buckets.
  size_t buckets = 0;
  size_t early_buckets = 0;   ///< Those that set off before the last gradient was finished.
  double waited_seconds = 0;  ///< From then on, for slower ranks and for the network.
};

/// Keeps the ranks' copies of a model alike, by giving each the same gradients.
class TENON_API DataParallel {
 public:
  /// Collective. Broadcasts the parameters and the statistics, as `Group::broadcast` does.
  DataParallel(const Group& group, const NamedArrays& parameters,
               const DataParallelOptions& options = {});
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel();

  /// Collective. The gradients of the mean loss of all ranks' samples, where `loss` is the mean of
  /// this rank's `samples`. With 0 samples it may be undefined. They have the same bits on each
  /// rank, and are sent while the backward walk goes on. If one rank throws, all do.
  NamedArrays grad(const NDArray& loss, int64_t samples);

  /// Collective. The same for gradients that are finished, such as those of a compiled function or
  /// of several batches. With 0 samples there need be none.
  NamedArrays average(const NamedArrays& gradients, int64_t samples);

  /// Of the last `grad` or `average`; all 0 with one rank.
  Traffic traffic() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace tenon::mpi
