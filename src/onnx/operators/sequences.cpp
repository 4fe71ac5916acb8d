// Sequences and optionals. Within a compiled segment they exist only while it is traced.

#include <algorithm>

#include "onnx/limits.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

Items as_sequence(Arrays elements) { return {Item(std::move(elements))}; }

// The position in an input, counted from the front, which may be at most `last`.
int64_t position_in(const Call& call, size_t input, int64_t last) {
  const int64_t length = std::ssize(call.sequence(0));
  const int64_t given = call.has(input) ? call[input].item<int64_t>() : last;
  const int64_t position = given < 0 ? given + length : given;
  if (position < 0 || position > last)
    fail({"position ", given, " is out of range for a sequence of ", length});
  return position;
}

NDArray import_sequence_at(const Call& call) {
  return call.sequence(0)[position_in(call, 1, std::ssize(call.sequence(0)) - 1)];
}

Items import_sequence_insert(const Call& call) {
  Arrays elements = call.sequence(0);
  elements.insert(elements.begin() + position_in(call, 2, std::ssize(elements)), call[1]);
  return as_sequence(std::move(elements));
}

Items import_sequence_erase(const Call& call) {
  Arrays elements = call.sequence(0);
  elements.erase(elements.begin() + position_in(call, 1, std::ssize(elements) - 1));
  return as_sequence(std::move(elements));
}

Items import_split_to_sequence(const Call& call) {
  const NDArray& x = call[0];
  const int64_t axis = call.node.integer("axis", 0);
  if (call.has(1) && call[1].rank() > 0) return as_sequence(sized::split(x, call.sizes(1), axis));
  const Size each = call.has(1) ? call.size(1) : 1;
  if (each <= 0) fail({"it cannot split into parts of ", each});
  const Size whole = sized::size(x, axis);
  const int64_t count = (whole == 0 ? 0 : (whole - 1) / each + 1).value();
  check_part_count(count);
  Sizes sizes(count, each);
  if (count > 0) sizes.back() = whole - each * (count - 1);
  Arrays parts = count > 0 ? sized::split(x, sizes, axis) : Arrays();
  if (call.has(1) || call.node.flag("keepdims", true)) return as_sequence(std::move(parts));
  for (NDArray& part : parts) part = squeeze(part, {axis});
  return as_sequence(std::move(parts));
}

NDArray import_concat_from_sequence(const Call& call) {
  const int64_t axis = call.node.integer("axis");
  return call.node.flag("new_axis") ? stack(call.sequence(0), axis)
                                    : concat(call.sequence(0), axis);
}

Items import_sequence_map(const Call& call) {
  const size_t length = call.sequence(0).size();
  std::vector<Arrays> results(call.output_count());
  for (size_t position = 0; position < length; ++position) {
    Items arguments;
    for (size_t input = 0; input < call.input_count(); ++input) {
      const Item given = call.item(input);
      if (given.sequence && given.sequence->size() != length)
        fail({"its sequences must all have ", length, " elements"});
      arguments.push_back(given.sequence ? (*given.sequence)[position] : given);
    }
    const Items made = call.run_graph("body", std::move(arguments));
    if (made.size() < results.size())
      fail({"its body has ", made.size(), " outputs, not ", results.size()});
    for (size_t output = 0; output < results.size(); ++output)
      results[output].push_back(made[output].as_array());
  }
  return Items(results.begin(), results.end());
}

Items import_optional_get_element(const Call& call) {
  if (!call.has(0)) fail({"the optional is empty"});
  return {call.item(0)};
}

constexpr auto always = Traits::Containers::always;

constexpr Operator sequences_table[] = {
    {"ConcatFromSequence", import_concat_from_sequence},
    {"Optional", [](const Call& call) { return Items{call.item(0)}; }, {.containers = always}},
    {"OptionalGetElement",
     import_optional_get_element,
     {.containers = Traits::Containers::as_first_input}},
    {"OptionalHasElement",
     [](const Call& call) { return full({}, call.has(0) ? 1 : 0, DType::boolean); },
     {.measures = {0}}},
    {"SequenceAt", import_sequence_at, {.reads = {1}}},
    {"SequenceConstruct",
     [](const Call& call) { return as_sequence(call.inputs()); },
     {.containers = always}},
    {"SequenceEmpty", [](const Call& /*call*/) { return as_sequence({}); }, {.containers = always}},
    {"SequenceErase", import_sequence_erase, {.reads = {1}, .containers = always}},
    {"SequenceInsert", import_sequence_insert, {.reads = {2}, .containers = always}},
    {"SequenceLength",
     [](const Call& call) { return scalar_of(std::ssize(call.sequence(0))); },
     {.measures = {0}}},
    {"SequenceMap", import_sequence_map, {.is_dynamic = true, .containers = always}},
    {"SplitToSequence",
     import_split_to_sequence,
     {.reads = {1}, .reads_as_sizes = {1}, .containers = always}},
};

}  // namespace

std::span<const Operator> sequence_operators() { return sequences_table; }

}  // namespace tenon::onnx
