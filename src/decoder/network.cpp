#include "decoder/network.hpp"

#include <algorithm>

#include "decoder/step.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/cached_attention.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::decoder {
namespace {

constexpr int64_t page_axis = 2;
constexpr int64_t positions_in_page = 16;
/// A cache of another size needs a program of its own, so they grow by at least this many
/// positions.
constexpr int64_t least_growth = 128;

std::shared_ptr<const Weights> with_vectors_read(Weights weights) {
  weights.read_vectors();
  return std::make_shared<const Weights>(std::move(weights));
}

Compiled compile_transformer(const std::shared_ptr<const Weights>& weights,
                             const Settings& settings) {
  return compile(
      [weights](const Arrays& inputs) { return run_step(*weights, inputs); },
      {.settings = settings,
       .max_programs = 4 * Network::most_strides,
       .open_axes = {{step_input::tokens, 0},
                     {step_input::angles, 1},
                     {step_input::wanted, 0},
                     {.input = step_input::caches, .axis = page_axis, .and_later = true}},
       .grow_in_place = false});
}

}  // namespace

Network::Network(Weights weights, const DecoderOptions& options)
    : weights_(with_vectors_read(std::move(weights))),
      frequencies_(weights_->rotation.frequencies()),
      cache_dtype_(options.cache),
      // Only the native kernels give a row the same bits in every call.
      settings_{
          .backend = Backend::native, .threads = options.threads, .precision = Precision::f32},
      compiled_(compile_transformer(weights_, settings_)) {
  const Scope scope(settings_);
  Arrays caches;
  make_room(caches, 1);
  const int64_t token = 0;
  const Stride first{&caches, 0, {&token, 1}, 1};
  compiled_.prepare(inputs_for({&first, 1}));
}

void Network::make_room(Arrays& caches, int64_t positions) const {
  caches.resize(info().layers);
  for (NDArray& cache : caches) {
    const int64_t room = cache.defined() ? cache.size(page_axis) * positions_in_page : 0;
    if (room >= positions) continue;
    const int64_t wanted = std::max(positions, std::min(room + room / 4, info().context));
    const int64_t rounded = (wanted + least_growth - 1) / least_growth * least_growth;
    const NDArray more =
        key_value_cache(info().key_heads, info().head_size, rounded - room, cache_dtype_);
    cache = room == 0 ? more : concat({cache, more}, page_axis);
  }
}

Arrays Network::copy_caches(const Arrays& caches, int64_t positions) const {
  const Scope scope(settings_);
  const int64_t pages = (positions / least_growth + 1) * least_growth / positions_in_page;
  Arrays copies;
  for (const NDArray& cache : caches)
    copies.push_back(cache.defined() ? slice(cache, page_axis, 0, pages).copy() : cache);
  return copies;
}

Arrays Network::inputs_for(std::span<const Stride> strides) const {
  Tokens tokens;
  std::vector<int64_t> spans;
  std::vector<int64_t> wanted;
  std::vector<int64_t> positions;
  for (const Stride& stride : strides) {
    const int64_t count = std::ssize(stride.tokens);
    tokens.insert(tokens.end(), stride.tokens.begin(), stride.tokens.end());
    spans.insert(spans.end(), {stride.past, count});
    for (int64_t back = stride.wanted; back > 0; --back)
      wanted.push_back(std::ssize(tokens) - back);
    for (int64_t position = stride.past; position < stride.past + count; ++position)
      positions.push_back(position);
  }
  // A head without rows would ask for its weight unpacked.
  if (wanted.empty()) wanted.push_back(0);
  Arrays inputs{from_vector(tokens), angles_at(positions, frequencies_, weights_->rotation.gain),
                from_vector(spans, {std::ssize(strides), 2}), from_vector(wanted)};
  for (int64_t layer = 0; layer < info().layers; ++layer) {
    for (const Stride& stride : strides) inputs.push_back((*stride.caches)[layer]);
  }
  return inputs;
}

NDArray Network::step(std::span<const Stride> strides) const {
  const Scope scope(settings_);
  for (const Stride& stride : strides)
    make_room(*stride.caches, stride.past + std::ssize(stride.tokens));
  const Arrays results = compiled_(inputs_for(strides));
  for (int64_t layer = 0; layer < info().layers; ++layer) {
    int64_t row = 0;
    for (const Stride& stride : strides) {
      const auto own = [&](const NDArray& rows) {
        return strides.size() == 1 ? rows : slice(rows, 0, row, row + std::ssize(stride.tokens));
      };
      write_to_cache((*stride.caches)[layer], own(results[2 * layer]), own(results[2 * layer + 1]),
                     stride.past);
      row += std::ssize(stride.tokens);
    }
  }
  return results.back();
}

}  // namespace tenon::decoder
