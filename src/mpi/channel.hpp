#pragma once

#include <mpi.h>

#include <array>
#include <exception>

#include "tenon/mpi.hpp"

// MPI hangs if ranks make different calls. So each collective call of Tenon's begins with the same
// one, a roll call, in which a rank says what it is about to do, or that it has failed or is
// leaving. All ranks see all answers, and so go on or throw together. Between two roll calls a rank
// must make the agreed MPI calls whatever happens to it, and keep its error for the next.

namespace tenon::mpi::detail {

/// What a rank says in a roll call.
struct Answer {
  /// The public call that it is in.
  std::string_view call;
  /// Tells apart the objects that have such a call.
  int64_t object = 0;
  double value = 0;
  std::exception_ptr error = nullptr;
};

/// What `work` throws, or null.
template <class Work>
std::exception_ptr error_of(const Work& work) {
  try {
    work();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

/// A communicator of Tenon's own, whose messages cannot meet the host's.
class Channel {
 public:
  explicit Channel(const GroupOptions& options);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// A number for `Answer::object`, the same on all ranks that ask in the same order.
  int64_t new_object() { return ++objects_; }

  void begin_roll_call(const Answer& answer);
  /// Gives each rank's value. Throws on all ranks if one failed, left or is in another call.
  std::vector<double> end_roll_call();
  std::vector<double> roll_call(const Answer& answer) {
    begin_roll_call(answer);
    return end_roll_call();
  }

  void broadcast(void* data, size_t bytes, int root = 0);
  std::string broadcast(std::string text, int root = 0);
  /// Starts to add up the ranks' f32 or f64 `parts`. Both arrays must last until `wait` returns.
  void begin_sum(const void* parts, void* totals, int64_t count, DType dtype);

  /// Lets what has been begun advance, which it does only inside MPI. Gives whether all has ended.
  bool advance();
  void wait();

  /// Takes part in a last roll call, unless another rank has left already.
  void leave() noexcept;
  /// The same without waiting for the others. The channel must then last until `leave`.
  void begin_leaving() noexcept;

  /// As `error_of`. A roll call inside is refused, since a rank that has thrown would miss it.
  std::exception_ptr error_of_work(const std::function<void()>& work);

 private:
  struct Message {
    std::array<char, 32> call;
    int64_t object;
    double value;
    int64_t has_failed;
  };

  void check(int code);
  void require_in_step();

  MPI_Comm communicator_ = MPI_COMM_NULL;
  /// Of the attribute through which MPI_Finalize makes it leave.
  int key_ = MPI_KEYVAL_INVALID;
  int rank_ = 0;
  int size_ = 1;
  int64_t objects_ = 0;
  /// Why there can be no more calls; empty until then.
  std::string closed_;
  bool is_leaving_ = false;
  bool is_in_work_ = false;

  Message own_{};
  std::exception_ptr own_error_;
  std::vector<Message> messages_;
  std::vector<MPI_Request> requests_;
};

}  // namespace tenon::mpi::detail
