// Any operator, with sizes and attributes that stray from its row of the table, on any dtype and
// layout, with any request and aliasing, gives the reference's answer or shares its refusal.

#include <algorithm>

#include "ops/table.hpp"
#include "properties/dice.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

constexpr int64_t most_elements = 3000;

bool is_small(const Case& source) {
  return std::ranges::all_of(
      source.inputs, [](const Input& input) { return input.shape.product() <= most_elements; });
}

/// Replaces one size wherever it occurs, which keeps most calls valid.
void change_size(Dice& dice, Case& drawn) {
  const Shape shape = dice.pick(drawn.inputs).shape;
  if (shape.empty()) return;
  const int64_t old = shape[dice.below(shape.size())];
  const auto size = dice.pick<int64_t>({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33});
  for (Input& input : drawn.inputs) {
    if (!input.values.defined()) std::ranges::replace(input.shape, old, size);
    if (input.dtype == DType::i64 && input.high == old) input.high = static_cast<double>(size);
  }
  for (Attribute& attribute : drawn.attributes) {
    if (attribute.kind() != Attribute::Kind::integers || !attribute.name().ends_with("shape")) {
      continue;
    }
    Dims sizes = attribute.integers();
    std::ranges::replace(sizes, old, size);
    attribute = {attribute.name(), sizes};
  }
}

Attribute nudged(Dice& dice, const Attribute& attribute) {
  const std::string& name = attribute.name();
  switch (attribute.kind()) {
    case Attribute::Kind::boolean: return {name, !attribute.boolean()};
    case Attribute::Kind::integer: return {name, dice.between(-2, 4)};
    case Attribute::Kind::real: return {name, attribute.real() * (dice.one_in(2) ? 0.5 : 1.5)};
    case Attribute::Kind::integers: {
      Dims values = attribute.integers();
      if (values.empty()) values.push_back(0);
      values[dice.below(values.size())] = dice.between(0, 4);
      return {name, values};
    }
    default: return attribute;
  }
}

/// Takes an attribute from another case or from the defaults, as it is or nudged.
void change_attribute(Dice& dice, const Row& row, Case& drawn) {
  const Attributes donor =
      dice.one_in(2) ? dice.pick(row.cases).attributes : operator_info(row.op).attributes;
  if (donor.empty()) return;
  const Attribute& given = dice.pick(donor);
  std::erase_if(drawn.attributes, [&](const Attribute& own) { return own.name() == given.name(); });
  drawn.attributes.push_back(dice.one_in(3) ? given : nudged(dice, given));
}

Case draw_case(Dice& dice, const Row& row) {
  std::vector<const Case*> small;
  for (const Case& source : row.cases) {
    if (is_small(source)) small.push_back(&source);
  }
  Case drawn = *dice.pick(small);
  for (int64_t changes = dice.between(0, 3); changes > 0; --changes) {
    Case changed = drawn;
    if (dice.one_in(2))
      change_attribute(dice, row, changed);
    else
      change_size(dice, changed);
    if (is_small(changed)) drawn = changed;
  }
  for (const Attribute& attribute : drawn.attributes) dice.note(to_string(attribute));
  return drawn;
}

Arrays draw_inputs(Dice& dice, const Case& drawn, DType dtype) {
  Arrays inputs;
  for (const Input& input : drawn.inputs) {
    NDArray& array = inputs.emplace_back();
    if (input.absent) continue;
    const DType type = input.dtype.value_or(dtype);
    array = input.values.defined()
                ? input.values.astype(type)
                : seeded(input.shape, dice.between(0, 9999), type, input.low, input.high);
    dice.note("input " + std::string(to_string(type)) + to_string(array.shape()));
    if (array.size() > 1 && !input.values.defined() && input.differentiate && dice.one_in(12)) {
      const int64_t axis = dice.between(0, std::ssize(input.shape) - 1);
      dice.note("  repeated along axis " + std::to_string(axis));
      array = broadcast_to(slice(array, axis, 0, 1), input.shape);
    } else {
      array = dice.placed(array);
    }
  }
  return inputs;
}

NDArray plain(const NDArray& array) {
  return array.defined() ? array_of(values_of(array), array.shape(), array.dtype()) : array;
}

/// An array for a result: a new one, or an input that fits and that no other result has.
NDArray draw_target(Dice& dice, const NDArray& result, const Arrays& inputs, Arrays& unchanged) {
  const size_t i = dice.below(inputs.size());
  if (unchanged[i].defined() && inputs[i].shape() == result.shape() &&
      inputs[i].dtype() == result.dtype() && inputs[i].is_writable() && dice.one_in(2)) {
    dice.note("  over input " + std::to_string(i));
    unchanged[i] = {};
    return inputs[i];
  }
  return dice.placed(dice.values(result.shape(), 2, result.dtype()));
}

/// Chooses a request per result, and changes `expected` to what each array should then hold.
std::vector<Output> draw_outputs(Dice& dice, const Arrays& inputs, Arrays& unchanged,
                                 Arrays& expected) {
  std::vector<Output> outputs(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const int64_t choice = dice.one_of({0, 0, 0, 1, 1, 2, 3});
    dice.note(std::array{"new output", "write", "add", "skip"}[choice]);
    if (choice == 0) continue;
    outputs[i] = draw_target(dice, expected[i], inputs, unchanged);
    if (choice == 2 && is_floating(expected[i].dtype())) {
      outputs[i].request = Request::add;
      const Scope reference({.backend = Backend::reference});
      expected[i] = expected[i] + outputs[i].array;
    } else if (choice == 3) {
      outputs[i].request = Request::skip;
      expected[i] = plain(outputs[i].array);
    }
  }
  return outputs;
}

void try_call(Dice& dice) {
  const Row& row = dice.pick(table());
  dice.note(row.op);
  const Case drawn = draw_case(dice, row);
  const Arrays inputs =
      draw_inputs(dice, drawn, dice.one_in(2) ? dice.pick(row.dtypes) : row.dtypes.front());
  Arrays unchanged;
  for (const NDArray& input : inputs) unchanged.push_back(plain(input));
  const Arrays originals = unchanged;
  const Scope scope(dice.settings());

  Arrays expected;
  try {
    const Scope reference({.backend = Backend::reference});
    expected = call(row.op, unchanged, drawn.attributes);
  } catch (const InvalidArgument&) {
    demand(throws([&] { call(row.op, inputs, drawn.attributes); }, row.op), "the refusal");
    return classify("refused");
  }
  const bool is_view = expected[0].defined() && operator_info(row.op).backends.empty();
  const std::vector<Output> outputs = draw_outputs(dice, inputs, unchanged, expected);
  const Arrays results = call(row.op, inputs, drawn.attributes, outputs);
  if (!is_view) dice.note(to_string(last_call()));
  classify(is_view ? "view" : std::string(to_string(last_call().backend)));
  for (size_t i = 0; i < expected.size(); ++i) {
    const double tolerance = tolerance_of(expected[i].dtype());
    if (near(results[i], expected[i], tolerance)) continue;
    demand(near_after_cancelling(results[i], expected[i], tolerance, originals),
           "output " + std::to_string(i));
    // Check mode knows how far this operator's terms can cancel, and throws if not as far.
    const Scope checked({.check = true});
    call(row.op, originals, drawn.attributes);
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (unchanged[i].defined()) demand(same(inputs[i], unchanged[i]), "an input changed");
  }
}

TEST(Property, CallsAgreeWithTheReference) { for_all(5000, try_call); }

/// A view of `x`, which has at least one axis, made by the same choices for any `x` of its shape.
std::function<NDArray(const NDArray&)> draw_view(Dice& dice, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  const int64_t axis = dice.between(0, rank - 1);
  const int64_t other = dice.between(0, rank - 1);
  const int64_t start = dice.between(0, shape[axis] - 1);
  const int64_t stop = dice.between(start + 1, shape[axis]);
  const int64_t step = dice.between(1, 3);
  const int64_t kind = dice.between(0, 4);
  dice.note("view " + to_string(Dims{kind, axis, other, start, stop, step}));
  return [=](const NDArray& x) {
    if (kind == 1) return swap_axes(x, axis, other);
    if (kind == 2) return flatten(x, std::min(axis, other), std::max(axis, other));
    if (kind == 3 && rank > 1) return select(x, axis, start);
    if (kind == 4 && shape[axis] % step == 0) {
      Shape split = shape;
      split[axis] /= step;
      split.insert(axis, step);
      return reshape(x, split);
    }
    return slice(x, axis, start, stop, step);
  };
}

/// An array of its own positions tells which elements a chain of views picks.
void try_views(Dice& dice) {
  Shape shape;
  for (int64_t rank = dice.between(1, 4); rank > 0; --rank) {
    shape.push_back(dice.one_of(shape.size() == 1 ? Dims{2, 8, 17} : Dims{1, 2, 3, 4}));
  }
  dice.note(to_string(shape));
  NDArray positions = reshape(arange(0, static_cast<double>(shape.product())), shape);
  const NDArray whole = dice.placed(positions);
  std::vector<double> expected = values_of(whole);
  NDArray view = whole;
  for (int64_t links = dice.between(1, 4); links > 0; --links) {
    const auto take = draw_view(dice, view.shape());
    view = take(view);
    positions = take(plain(positions));
    demand(same(view, positions), "the view");
  }
  if (!view.is_writable()) return classify("read");
  classify("written");
  const Scope scope(dice.settings());
  add(view, 0.5, view);
  for (const double position : values_of(positions)) expected[static_cast<size_t>(position)] += 0.5;
  demand(holds(whole, expected), "the array under the view");
}

TEST(Property, ViewsPickAndWriteTheRightElements) { for_all(2000, try_views); }

}  // namespace
}  // namespace tenon::testing
