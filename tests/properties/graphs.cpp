#include "properties/graphs.hpp"

#include <algorithm>
#include <cmath>

#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

using Node = RandomGraph::Node;

/// What a node is drawn for. A node that does not suit `x` is refused by its operator and dropped.
struct Site {
  int64_t axis() const { return dice.between(0, std::ssize(x) - 1); }
  int64_t channels() const { return x.size() > 1 ? x[1] : 1; }
  NDArray vector(int64_t size) const { return dice.one_in(3) ? NDArray() : dice.values({size}, 1); }
  NDArray weight(const Shape& shape) const {
    return dice.values(shape, 1.5 / std::sqrt(shape.slice(1).product()));
  }
  /// An earlier value of the shape of `x`, but for one axis.
  size_t partner(int64_t free_axis = -1) const {
    std::vector<size_t> fitting;
    for (size_t i = 0; i < values.size(); ++i) {
      Shape shape = values[i].shape();
      if (free_axis >= 0 && shape.size() == x.size()) shape[free_axis] = x[free_axis];
      if (shape == x) fitting.push_back(i);
    }
    return dice.pick(fitting);
  }

  Dice& dice;
  Shape x;
  const Arrays& values;
};

Node convolution(const Site& site) {
  Dice& dice = site.dice;
  const int64_t in = site.channels();
  const int64_t groups = dice.one_of({1, 1, 1, in, in % 2 == 0 ? 2 : 1});
  const int64_t out = groups > 1 ? in : dice.one_of({in, in, 3, 8, 16, 17});
  const int64_t size = dice.one_of({1, 3, 3});
  const Shape taps = Shape::filled(std::max<size_t>(site.x.size(), 2) - 2, size);
  const NDArray bias = site.vector(out);
  const Dims stride{dice.one_of({1, 1, 1, 2})};
  const Dims padding{dice.one_in(4) ? 0 : size / 2};
  if (dice.one_in(5)) {
    const Arrays constants = {site.weight(Shape{in, out / groups}.joined(taps)), bias};
    const Attributes attributes = {{"stride", stride},
                                   {"padding", padding},
                                   {"groups", groups},
                                   {"activation", dice.one_in(3) ? "relu" : "none"}};
    return [=](const NDArray& x, const Arrays&) {
      return call("deconv", {x, constants[0], constants[1]}, attributes)[0];
    };
  }
  const NDArray weight = site.weight(Shape{out, in / groups}.joined(taps));
  return [=](const NDArray& x, const Arrays&) {
    return conv(x, weight, bias, {.stride = stride, .padding = padding, .groups = groups});
  };
}

Node product(const Site& site) {
  const int64_t out = site.dice.one_of({site.x.back(), site.x.back(), 4, 17});
  const NDArray weight = site.weight({out, site.x.back()});
  const NDArray bias = site.vector(out);
  const size_t other = site.partner();
  const int64_t kind = site.dice.between(0, 4);
  return [=](const NDArray& x, const Arrays& values) {
    if (kind == 1) return matmul(x, transpose(weight));
    if (kind == 2) {
      return matmul(softmax(matmul(x, swap_axes(values[other], -1, -2)) * 0.1), values[other]);
    }
    if (kind == 3) {
      return attention(linear(x, weight, bias), linear(x, -weight), linear(x, weight * 0.5, bias));
    }
    return linear(x, weight, bias);
  };
}

/// A large epsilon keeps a norm of nearly equal values from magnifying their rounding.
Node norm(const Site& site) {
  const int64_t kind = site.dice.one_of({0, 0, 0, 1, 2, 3, 4, 5});
  const int64_t axis = kind == 0 && site.dice.one_in(4) ? site.axis() : kind < 2 ? 1 : -1;
  const int64_t size = axis < 0 ? site.x.back() : axis == 1 ? site.channels() : site.x[axis];
  const NDArray scale = site.vector(size);
  const NDArray bias = site.vector(size);
  const NDArray middle = site.dice.values({size}, 1);
  return [=](const NDArray& x, const Arrays&) {
    if (kind == 0) return batch_norm(x, scale, bias, middle, middle + 1.5, {.axis = axis});
    if (kind == 1) return group_norm(x, scale, bias, {.epsilon = 0.1});
    if (kind == 2) return layer_norm(x, scale, bias, {.epsilon = 0.1});
    if (kind == 3) return rms_norm(x, scale, {.epsilon = 0.1});
    const ReduceOptions last{.axes = {-1}, .keep_dims = true};
    const NDArray centred = kind == 4 ? x - mean(x, last) : x;
    return centred / sqrt(mean(centred * centred, last) + 0.1) * middle;
  };
}

Node activation(const Site& site) {
  const int64_t kind = site.dice.between(0, 7);
  const int64_t axis = site.axis();
  return [=](const NDArray& x, const Arrays&) {
    if (kind == 1) return clip(x, {.min = 0, .max = 1});
    if (kind == 2) return gelu(x);
    if (kind == 3) return x * sigmoid(x);
    if (kind == 4) return hard_swish(x);
    if (kind == 5) return softmax(x, axis);
    return kind == 6 ? tanh(x) : relu(x);
  };
}

Node arithmetic(const Site& site) {
  Shape shape = site.x;
  const int64_t kept = site.dice.one_in(2) ? site.axis() : 1;
  const bool is_whole = site.dice.one_in(5);
  for (int64_t axis = 0; axis < std::ssize(shape) && !is_whole; ++axis) {
    if (axis != kept) shape[axis] = 1;
  }
  const NDArray constant = seeded(shape.slice(site.dice.below(2)), 1, DType::f32, 0.5, 1.5);
  const int64_t kind = site.dice.between(0, 5);
  return [=](const NDArray& x, const Arrays&) {
    if (kind == 1) return constant * x;
    if (kind == 2) return x - constant;
    if (kind == 3) return constant - x;
    if (kind == 4) return x / constant;
    return kind == 5 ? x * 0.5 : x + constant;
  };
}

Node meeting(const Site& site) {
  const size_t other = site.partner();
  const int64_t kind = site.dice.between(0, 6);
  return [=](const NDArray& x, const Arrays& values) {
    const NDArray& y = values[other];
    if (kind == 1) return y + x;
    if (kind == 2) return x * y;
    if (kind == 3) return add_n({x, y, x});
    if (kind == 4) return where(greater(x, 100), x, y);
    if (kind != 5) return x + y;
    const NDArray total = x - y;
    const NDArray alias = total.detach();
    tanh(y, {total, Request::add});
    return relu(total, Request::in_place) + alias;
  };
}

Node joining(const Site& site) {
  const int64_t axis = site.x.size() > 1 && !site.dice.one_in(3) ? 1 : site.axis();
  std::vector<size_t> others(site.dice.one_of({1, 1, 2, 0}));
  for (size_t& other : others) other = site.partner(axis);
  const int64_t position = site.dice.between(0, std::ssize(others));
  return [=](const NDArray& x, const Arrays& values) {
    Arrays parts;
    for (const size_t other : others) parts.push_back(values[other]);
    parts.insert(parts.begin() + position, x);
    return concat(parts, axis);
  };
}

Node view(const Site& site) {
  const int64_t axis = site.axis();
  const int64_t other = site.axis();
  const int64_t start = site.dice.between(0, site.x[axis] / 2);
  const int64_t stop = site.dice.between(start + 1, site.x[axis]);
  const int64_t kind = site.dice.between(0, 6);
  return [=](const NDArray& x, const Arrays&) {
    const sized::Sizes shape = sized::shape(x);
    if (kind == 1) return swap_axes(x, axis, other);
    if (kind == 2) return flatten(x, std::min(axis, other), std::max(axis, other));
    if (kind == 3) return sized::broadcast_to(slice(x, axis, start, start + 1), shape);
    if (kind == 4) return unsqueeze(x, {axis});
    if (kind != 5) return slice(x, axis, start, stop, kind == 6 ? 2 : 1);
    const sized::Sizes rest = sized::part_of(shape, std::min<size_t>(2, x.rank()));
    const NDArray halves = sized::reshape(x, sized::joined({sized::size(x, 0), 2, -1}, rest));
    return sized::reshape(swap_axes(halves, 1, 2), shape);
  };
}

Node window(const Site& site) {
  const int64_t kind = site.dice.between(0, 6);
  const int64_t axis = site.axis();
  const PoolOptions options{
      .kernel = {site.dice.between(2, 3)}, .stride = {site.dice.between(1, 2)}, .padding = {1}};
  return [=](const NDArray& x, const Arrays&) {
    if (kind == 1) return avg_pool(x, options);
    if (kind == 2) return pad(x, {.padding = {1, 0}, .padding_end = {axis % 2, 1}});
    if (kind == 3) return x * sigmoid(global_avg_pool(x));
    if (kind == 4) return upsample(x, 2);
    if (kind == 5) return mean(x, {.axes = {axis}, .keep_dims = true});
    return kind == 6 ? x.to_layout(Layout::channels_last(x.shape())) : max_pool(x, options);
  };
}

/// What follows from sizes: positions, shares of an axis, and branches.
Node measure(const Site& site) {
  const int64_t kind = site.dice.between(0, 5);
  const int64_t axis = site.axis();
  return [=](const NDArray& x, const Arrays&) {
    const sized::Size length = sized::size(x, axis);
    if (kind == 1) return sized::slice(x, axis, length / 3, length - length / 4);
    if (kind == 2) return length % 2 == 0 ? tanh(x) : length > 5 ? -x : x * 0.5;
    if (kind == 3) return x / sum(sized::to_array({length, 1}).astype(DType::f32));
    if (kind == 4) return sized::split(x, {length / 2, length - length / 2}, axis)[1];
    sized::Sizes shape(x.rank(), 1);
    shape[axis] = kind == 5 ? length / 4 + 1 : length;
    if (kind == 5) return sized::tile(x, shape);
    return x + sized::reshape(sized::arange(length).astype(DType::f32) * 0.1, shape);
  };
}

struct Family {
  const char* name;
  Node (*draw)(const Site&);
};

const std::vector<Family> families = {{"convolution", convolution},
                                      {"convolution", convolution},
                                      {"product", product},
                                      {"norm", norm},
                                      {"activation", activation},
                                      {"arithmetic", arithmetic},
                                      {"meeting", meeting},
                                      {"joining", joining},
                                      {"view", view},
                                      {"measure", measure},
                                      {"window", window}};

}  // namespace

bool is_modest(const NDArray& y) {
  if (y.size() > 4000 || y.rank() > 5) return false;
  return std::ranges::all_of(values_of(y), [](double value) { return std::abs(value) < 30; });
}

RandomGraph::RandomGraph(Dice& dice, Arrays values) {
  const Scope scope({.backend = Backend::native, .threads = 1});
  for (int64_t count = dice.between(1, 14); count > 0; --count) {
    const size_t from = dice.one_in(4) ? dice.below(values.size()) : values.size() - 1;
    const Family& family = dice.pick(families);
    const Node node = family.draw({dice, values[from].shape(), values});
    NDArray y;
    try {
      y = node(values[from], values);
    } catch (const InvalidArgument&) {
      continue;
    }
    if (!is_modest(y)) continue;
    dice.note(std::to_string(values.size()) + " = " + family.name + " of " + std::to_string(from) +
              ", " + to_string(y.shape()));
    values.push_back(y);
    nodes_.emplace_back(from, node);
  }
  results_ = {values.size() - 1};
  while (dice.one_in(3)) results_.push_back(dice.below(values.size()));
}

Arrays RandomGraph::values(Arrays inputs) const {
  for (const auto& [from, node] : nodes_) inputs.push_back(node(inputs[from], inputs));
  return inputs;
}

Arrays RandomGraph::results(const Arrays& values) const {
  Arrays chosen;
  for (const size_t i : results_) chosen.push_back(values[i]);
  return chosen;
}

}  // namespace tenon::testing
