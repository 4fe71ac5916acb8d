#include "compile/training/draws.hpp"

#include "ops/random.hpp"
#include "tenon/creation.hpp"

namespace tenon {

TracedDraws::~TracedDraws() {
  for (const Stream& stream : streams_) {
    if (const auto generator = stream.generator.lock()) **generator = stream.start;
  }
}

size_t TracedDraws::stream_of(Generator& generator) {
  const std::weak_ptr<Generator*> identity = detail::GeneratorAccess::identity(generator);
  for (size_t i = 0; i < streams_.size(); ++i) {
    if (streams_[i].generator.lock() == identity.lock()) return i;
  }
  streams_.push_back({identity, generator});
  return streams_.size() - 1;
}

void TracedDraws::note_draw(Generator& generator) {
  streams_[stream_of(generator)].was_read = true;
}

/// A network draws alike whether or not its call is recorded.
bool TracedDraws::follows() const {
  const bool meets_trained = graph_.findings.meets_trained && !graph_.mode().is_last_resort;
  return graph_.mode().follows_draws || graph_.trains() || meets_trained;
}

NDArray TracedDraws::trace_key(Generator& generator, bool is_always_anew) {
  if (current_tracer() != &graph_ || !(is_always_anew || follows())) return {};
  const size_t number = stream_of(generator);
  Stream& stream = streams_[number];
  const uint64_t position = generator.draws() - stream.start.draws();
  const bool was_read = stream.was_read || generator.seed() != stream.start.seed();
  const uint64_t key = generator.draw();
  stream.was_read = was_read;
  return graph_.array(graph_.add_source(
      {.array = from_bytes(&key, sizeof key, {}, DType::i64), .stream = number, .draw = position}));
}

NDArray TracedDraws::trace_numbers(Generator& generator, bool are_normal, const Shape& shape,
                                   DType dtype) {
  const NDArray key = trace_key(generator, false);
  if (!key.defined()) return {};
  using enum Random::Distribution;
  return apply(Random{are_normal ? normal : uniform, shape, dtype}, {key});
}

bool TracedDraws::finish() {
  if (!follows()) streams_.clear();
  Training& training = graph_.training;
  std::vector<std::optional<size_t>> numbers;
  for (const Stream& stream : streams_) {
    // One that the function made for itself gives the same draws in each call.
    const std::shared_ptr<Generator*> generator = stream.generator.lock();
    numbers.push_back(generator ? std::optional(training.streams.size()) : std::nullopt);
    if (!generator) continue;
    if (stream.was_read) return false;
    training.streams.push_back({generator, (*generator)->draws() - stream.start.draws()});
  }
  for (Training::Source& source : training.sources) {
    if (source.stream) source.stream = numbers[*source.stream];
  }
  return true;
}

}  // namespace tenon
