#include "mpi/channel.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

namespace tenon::mpi::detail {
namespace {

constexpr std::string_view leaving = "leave";
/// MPI counts in int, and takes working memory as large as a sum's message.
constexpr size_t message_bytes = size_t{4} << 20;

/// A forked child has a copy of its parent's state of MPI, which it must not use.
bool is_forked = false;
/// MPI_Finalize would then wait for ranks that wait for this one. Without it mpirun ends them.
bool has_mpi_failed = false;

/// Those that MPI_Finalize must make leave. Never destroyed, since that may come at exit.
std::set<Channel*>& living_channels() {
  static auto& channels = *new std::set<Channel*>;
  return channels;
}

bool is_initialized() {
  int flag = 0;
  MPI_Initialized(&flag);
  return flag != 0;
}

bool is_finalized() {
  int flag = 0;
  MPI_Finalized(&flag);
  return flag != 0;
}

bool has_launcher() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

/// Gives whether MPI runs. Without a launcher MPI_Init would start a daemon, or abort.
bool start_mpi() {
  static std::once_flag once;
  std::call_once(once, [] {
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    if (is_initialized() || !has_launcher()) return;
    int provided = 0;
    if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) != MPI_SUCCESS)
      throw Error("mpi::Group: MPI could not be initialised");
    // MPI cannot start twice, so it must outlast each group.
    std::atexit([] {
      if (!is_forked && !has_mpi_failed && !is_finalized()) MPI_Finalize();
    });
  });
  if (is_finalized()) throw Unsupported("mpi::Group: MPI has been finalised");
  return is_initialized();
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an exception of an unknown type";
  }
}

std::string rank_name(ptrdiff_t rank) { return "rank " + std::to_string(rank); }

}  // namespace

Channel::Channel(const GroupOptions& options) : messages_(1) {
  if (options.communicator && !is_initialized())
    throw InvalidArgument("mpi::Group: a communicator was given, but MPI is not initialised");
  if (!start_mpi()) return;
  MPI_Comm given = options.communicator ? MPI_Comm_f2c(*options.communicator) : MPI_COMM_WORLD;
  if (given == MPI_COMM_NULL || given == MPI_Comm{})
    throw InvalidArgument("mpi::Group: the communicator is null or unknown");
  check(MPI_Comm_dup(given, &communicator_));
  check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
  check(MPI_Comm_rank(communicator_, &rank_));
  check(MPI_Comm_size(communicator_, &size_));
  messages_.resize(size_);

  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, and then waits for all ranks. Those
  // that wait in a roll call for this one would never come.
  const auto on_delete = [](MPI_Comm /*self*/, int /*key*/, void* value, void* /*extra*/) {
    auto* const channel = static_cast<Channel*>(value);
    // Unless it is being destroyed, MPI is ending, and the others may wait in any group.
    if (living_channels().erase(channel) > 0) {
      for (Channel* other : living_channels()) other->begin_leaving();
    }
    channel->leave();
    MPI_Comm_free(&channel->communicator_);
    return MPI_SUCCESS;
  };
  check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key_, nullptr));
  check(MPI_Comm_set_attr(MPI_COMM_SELF, key_, this));
  living_channels().insert(this);
}

Channel::~Channel() {
  if (communicator_ == MPI_COMM_NULL || is_forked) return;
  living_channels().erase(this);
  MPI_Comm_delete_attr(MPI_COMM_SELF, key_);
  MPI_Comm_free_keyval(&key_);
}

void Channel::check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  has_mpi_failed = true;
  closed_ = "MPI failed: " + std::string(text.data(), length);
  throw Error(closed_);
}

void Channel::begin_roll_call(const Answer& answer) {
  if (!closed_.empty()) throw RankFailure(std::string(answer.call) + ": " + closed_);
  if (is_in_work_)
    throw InvalidArgument(std::string(answer.call) +
                          ": no collective call can be made inside together");
  own_ = {{}, answer.object, answer.value, answer.error ? 1 : 0};
  answer.call.copy(own_.call.data(), own_.call.size() - 1);
  own_error_ = answer.error;
  messages_[rank_] = own_;
  if (size_ == 1) return;
  check(MPI_Iallgather(&own_, sizeof(Message), MPI_BYTE, messages_.data(), sizeof(Message),
                       MPI_BYTE, communicator_, &requests_.emplace_back()));
}

void Channel::require_in_step() {
  const auto call_of = [](const Message& message) { return std::string_view(message.call.data()); };
  const std::string call(call_of(own_));
  if (const auto gone = std::ranges::find(messages_, leaving, call_of); gone != messages_.end()) {
    closed_ = rank_name(gone - messages_.begin()) +
              (gone->value != 0 ? " threw, and has left the group" : " has left the group");
    throw RankFailure(call + ": " + closed_);
  }
  const auto other = std::ranges::find_if(messages_, [&](const Message& message) {
    return message.call != own_.call || message.object != own_.object;
  });
  if (other == messages_.end()) return;
  throw InvalidArgument(
      call + ": the ranks are out of step: " + rank_name(other - messages_.begin()) + " is in " +
      other->call.data() + (other->call == own_.call ? " of another object" : ""));
}

std::vector<double> Channel::end_roll_call() {
  const std::exception_ptr error = std::exchange(own_error_, nullptr);
  wait();
  if (const std::exception_ptr apart = error_of([&] { require_in_step(); }))
    std::rethrow_exception(error ? error : apart);

  const auto failed = std::ranges::find(messages_, 1, &Message::has_failed);
  if (failed != messages_.end()) {
    const auto first = static_cast<int>(failed - messages_.begin());
    const std::string reason = broadcast(error ? message_of(error) : "", first);
    if (error) std::rethrow_exception(error);
    throw RankFailure(rank_name(first) + " failed: " + reason);
  }
  std::vector<double> values;
  values.reserve(messages_.size());
  for (const Message& message : messages_) values.push_back(message.value);
  return values;
}

void Channel::broadcast(void* data, size_t bytes, int root) {
  for (size_t done = 0; size_ > 1 && done < bytes; done += message_bytes) {
    const auto count = static_cast<int>(std::min(message_bytes, bytes - done));
    check(MPI_Bcast(static_cast<std::byte*>(data) + done, count, MPI_BYTE, root, communicator_));
  }
}

std::string Channel::broadcast(std::string text, int root) {
  uint64_t length = text.size();
  broadcast(&length, sizeof(length), root);
  text.resize(length);
  broadcast(text.data(), length, root);
  return text;
}

// Not MPI_IN_PLACE, for which Open MPI sends whole messages up and down a tree.
void Channel::begin_sum(const void* parts, void* totals, int64_t count, DType dtype) {
  const size_t bytes = count * size_of(dtype);
  for (size_t done = 0; done < bytes; done += message_bytes) {
    const auto elements = static_cast<int>(std::min(message_bytes, bytes - done) / size_of(dtype));
    check(MPI_Iallreduce(static_cast<const std::byte*>(parts) + done,
                         static_cast<std::byte*>(totals) + done, elements,
                         dtype == DType::f64 ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, communicator_,
                         &requests_.emplace_back()));
  }
}

bool Channel::advance() {
  if (requests_.empty()) return true;
  int has_ended = 0;
  check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &has_ended,
                    MPI_STATUSES_IGNORE));
  if (has_ended != 0) requests_.clear();
  return has_ended != 0;
}

void Channel::wait() {
  if (requests_.empty()) return;
  check(MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE));
  requests_.clear();
}

std::exception_ptr Channel::error_of_work(const std::function<void()>& work) {
  const bool was_in_work = std::exchange(is_in_work_, true);
  std::exception_ptr error = error_of(work);
  is_in_work_ = was_in_work;
  return error;
}

void Channel::begin_leaving() noexcept {
  if (!closed_.empty() || is_forked) return;
  is_in_work_ = false;
  error_of([&] {
    begin_roll_call({.call = leaving, .value = std::uncaught_exceptions() > 0 ? 1.0 : 0.0});
    is_leaving_ = true;
    advance();
  });
  closed_ = "the group has ended";
}

void Channel::leave() noexcept {
  begin_leaving();
  if (std::exchange(is_leaving_, false) && !is_forked) error_of([&] { wait(); });
}

}  // namespace tenon::mpi::detail
