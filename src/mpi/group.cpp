#include <algorithm>
#include <numeric>

#include "mpi/copies.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::mpi {
namespace {

using detail::error_of;

std::string describe_state(const TrainingState& state) {
  std::string lines = detail::describe(state.model, "array");
  for (const Optimizer* optimizer : state.optimizers) {
    if (optimizer == nullptr) throw InvalidArgument("load_checkpoint: an optimiser is null");
    lines += detail::describe(optimizer->state(), "optimiser's");
  }
  for (const Generator* generator : state.generators) {
    if (generator == nullptr) throw InvalidArgument("load_checkpoint: a generator is null");
    lines += "a generator\n";
  }
  return lines;
}

void keep_for_good(std::shared_ptr<detail::Channel> channel) {
  static auto& kept = *new std::vector<std::shared_ptr<detail::Channel>>;
  kept.push_back(std::move(channel));
}

Metadata from_first_rank(detail::Channel& channel, const Metadata& own) {
  uint64_t count = own.size();
  channel.broadcast(&count, sizeof(count));
  Metadata all;
  for (auto entry = own.begin(); all.size() < count;) {
    const auto [key, value] = channel.rank() == 0 ? *entry++ : Metadata::value_type();
    std::string name = channel.broadcast(key);
    all.emplace(std::move(name), channel.broadcast(value));
  }
  return all;
}

}  // namespace

Group::Group(const GroupOptions& options) : channel_(std::make_shared<detail::Channel>(options)) {}

Group::~Group() {
  if (std::uncaught_exceptions() == 0 || size() == 1) {
    channel_->leave();
    return;
  }
  // The others may be waiting in another group, so MPI's end waits for them in place of this.
  channel_->begin_leaving();
  error_of([&] { keep_for_good(channel_); });
}

int Group::rank() const { return channel_->rank(); }

int Group::size() const { return channel_->size(); }

NDArray Group::shard(const NDArray& batch) const {
  if (batch.rank() == 0) throw InvalidArgument("shard: the batch needs an axis, but has shape []");
  const int64_t rows = batch.size(0);
  const auto start = [&](int64_t of) { return of * (rows / size()) + std::min(of, rows % size()); };
  return slice(batch, 0, start(rank()), start(rank() + 1));
}

Generator Group::split(Generator& shared) const {
  return Generator(Generator(shared.draw(), rank()).draw());
}

bool Group::any(bool condition) const {
  return std::ranges::max(channel_->roll_call({.call = "any", .value = condition ? 1.0 : 0.0})) > 0;
}

double Group::sum(double value) const {
  const std::vector<double> values = channel_->roll_call({.call = "sum", .value = value});
  return std::accumulate(values.begin(), values.end(), 0.0);
}

void Group::together(const std::function<void()>& work) const {
  channel_->roll_call({.call = "together", .error = channel_->error_of_work(work)});
}

void Group::broadcast(const NamedArrays& arrays) const {
  require_alike(*channel_, "broadcast", [&] { return detail::describe(arrays, "array"); });
  overwrite(*channel_, "broadcast", arrays.arrays());
}

void Group::save_checkpoint(const std::string& path, const TrainingState& state,
                            const Metadata& metadata) const {
  constexpr std::string_view call = "save_checkpoint";
  // The last good checkpoint stays if some rank did not get this far.
  channel_->roll_call({call});
  const auto save = [&] { tenon::save_checkpoint(path, state, metadata); };
  channel_->roll_call({.call = call, .error = rank() == 0 ? error_of(save) : nullptr});
}

Metadata Group::load_checkpoint(const std::string& path, const TrainingState& state) const {
  constexpr std::string_view call = "load_checkpoint";
  require_alike(*channel_, call, [&] { return describe_state(state); });
  Metadata metadata;
  const auto load = [&] { metadata = tenon::load_checkpoint(path, state); };
  channel_->roll_call({.call = call, .error = rank() == 0 ? error_of(load) : nullptr});

  Arrays arrays = state.model.arrays();
  for (const Optimizer* optimizer : state.optimizers) {
    for (const auto& [name, array] : optimizer->state()) arrays.push_back(array);
  }
  overwrite(*channel_, call, arrays);
  for (Generator* generator : state.generators) {
    std::array<uint64_t, 2> words = {generator->seed(), generator->draws()};
    channel_->broadcast(words.data(), sizeof(words));
    *generator = Generator(words[0], words[1]);
  }
  return from_first_rank(*channel_, metadata);
}

}  // namespace tenon::mpi
