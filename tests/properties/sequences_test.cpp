// No sequence of writes and calls leaves a trace in a cached kernel, a packed weight, a program or
// a recycled buffer: each step gives what it gives with none of those.

#include <map>

#include "properties/dice.hpp"
#include "support/observers.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

NDArray layer(const NDArray& x, const NDArray& weight, const NDArray& bias, int64_t kind,
              const Output& out = {}) {
  const int64_t channels = weight.size(0);
  if (kind == 0) return conv(x, weight, bias, {.padding = {1}}, out);
  if (kind == 1) return conv(x, swap_axes(weight, 0, 1), {.padding = {2}, .dilation = {2}}, out);
  if (kind == 2) return deconv(x, weight, bias, {.padding = {1}}, out);
  if (kind == 3) return conv(x, slice(weight, 1, 1, 2), {.padding = {1}, .groups = channels}, out);
  const NDArray matrix = select(flatten(weight, 2), 2, kind);
  return add(swap_axes(linear(swap_axes(x, 1, 3), matrix, bias), 1, 3), x, out);
}

/// The arrays of one run. Only a world that remembers compiles, or passes the same array twice.
class World {
 public:
  World(const Arrays& start, bool remembers) : remembers_(remembers) {
    for (const NDArray& array : start) arrays.push_back(array.copy());
  }

  NDArray& image(size_t i) { return arrays[2 + i]; }
  NDArray& weight() { return arrays[0]; }
  NDArray& bias() { return arrays[1]; }

  void call(size_t from, int64_t kind, const Output& out) {
    layer(passed(image(from)), passed(weight()), passed(bias()), kind, out);
  }

  void run(size_t from, int64_t kind, size_t to) {
    if (!remembers_) return call(from, kind, image(to));
    const auto function = [kind, w = weight(), b = bias()](const Arrays& in) {
      return layer(in[0], w, b, kind);
    };
    auto known = compiled_.find(kind);
    if (known == compiled_.end()) {
      known = compiled_.emplace(kind, compile(function, {.max_programs = 2})).first;
    }
    known->second.run({image(from)}, {image(to)});
  }

  void replace_weight(const NDArray& values) {
    compiled_.clear();
    pointer = nullptr;
    weight() = {};
    weight() = values.copy();
  }

  Arrays arrays;
  float* pointer = nullptr;  ///< Into the weight, while it may be written.

 private:
  NDArray passed(const NDArray& array) const { return remembers_ ? array : array.copy(); }

  bool remembers_;
  std::map<int64_t, Compiled> compiled_;
};

using Step = std::function<void(World&)>;

Step draw_write(Dice& dice, const Shape& shape) {
  const int64_t kind = dice.between(0, 8);
  const NDArray values = dice.values(shape, 0.2);
  const int64_t row = dice.between(1, shape[0] - 1);
  dice.note("write " + to_string(Dims{kind, row}));
  return [=](World& world) {
    NDArray& weight = world.weight();
    if (kind == 0) weight.copy_from(values);
    if (kind == 1) select(weight, 1, row).fill(0.1);
    if (kind == 2) tanh(values, {weight, Request::add});
    if (kind == 3) slice(weight, 0, row, shape[0]).copy_from(slice(weight, 0, 0, shape[0] - row));
    if (kind == 4) slice(world.bias(), 0, 0, row).fill(0.1 * static_cast<double>(row));
    if (kind == 5) world.replace_weight(values);
    if (kind == 6 && std::exchange(world.pointer, nullptr) != nullptr) weight.freeze();
    if (kind < 7) return;
    if (world.pointer == nullptr) world.pointer = weight.mutable_data<float>();
    world.pointer[9 * row + 4] += 0.5F;
  };
}

Step draw_call(Dice& dice, int64_t kind) {
  const size_t from = dice.below(2);
  const size_t to = dice.below(2);
  const int64_t way = dice.between(0, 3);
  dice.note("call " + to_string(Dims{kind, way}) + " from " + std::to_string(from) + " to " +
            std::to_string(to));
  return [=](World& world) {
    if (way < 2)
      world.call(from, kind, {world.image(to), way == 0 ? Request::write : Request::add});
    else
      world.run(from, kind, to);
    tanh(world.image(to), Request::in_place);
  };
}

Step draw_upheaval(Dice& dice) {
  const int64_t kind = dice.one_of({0, 0, 0, 1, 1, 1, 2, 3});
  const size_t which = dice.below(2);
  const Arrangement arrangement = dice.pick(arrangements);
  dice.note("upheaval " + std::to_string(kind) + ", " + std::string(name_of(arrangement)));
  return [=](World& world) {
    if (kind == 0) world.image(which) = arranged(world.image(which), arrangement);
    if (kind == 1) world.image(which).strided_data();
    if (kind == 2) clear_cache();
    if (kind == 3) release_memory();
  };
}

void try_sequence(Dice& dice) {
  const int64_t channels = dice.one_of({3, 8, 17});
  const Shape image{1, channels, dice.one_of({2, 6}), 5};
  const Shape weight{channels, channels, 3, 3};
  dice.note("images " + to_string(image));
  const Arrays start = {dice.values(weight, 0.2), dice.values({channels}), dice.values(image),
                        dice.values(image)};
  const Settings settings = dice.settings();
  // Few kinds of call, so that they repeat.
  const Dims kinds{dice.between(0, 5), dice.between(0, 5)};
  std::vector<Step> steps;
  for (int64_t count = dice.between(1, 12); count > 0; --count) {
    const int64_t choice = dice.between(0, 9);
    steps.push_back(choice < 5   ? draw_call(dice, dice.one_of(kinds))
                    : choice < 9 ? draw_write(dice, weight)
                                 : draw_upheaval(dice));
  }

  std::vector<Arrays> expected;
  {
    const FreshCache off({.entries = 0});
    const Scope scope({.backend = Backend::native, .threads = 1, .winograd = false});
    World world(start, false);
    for (const Step& step : steps) {
      step(world);
      expected.push_back(World(world.arrays, false).arrays);
    }
  }
  const FreshCache cache({.entries = dice.one_of({100, 100, 2})});
  const Scope scope(settings);
  World world(start, true);
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i](world);
    for (size_t k = 0; k < start.size(); ++k) {
      // Rounding grows from step to step; a stale value is off by about 0.1.
      demand(near(world.arrays[k], expected[i][k], 2e-3), "after step " + std::to_string(i));
    }
  }
}

TEST(Property, SequencesAgreeWithACacheFreeRun) { for_all(300, try_sequence); }

}  // namespace
}  // namespace tenon::testing
