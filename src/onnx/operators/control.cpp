#include <algorithm>

#include "onnx/operators/no_iterations.hpp"
#include "onnx/operators/tables.hpp"
#include "tenon/creation.hpp"
#include "tenon/ops/concat.hpp"
#include "tenon/ops/views.hpp"

namespace tenon::onnx {
namespace {

Items import_if(const Call& call) {
  return call.run_graph(call[0].item<bool>() ? "then_branch" : "else_branch");
}

// An entry of a list attribute whose values are 0 by default.
int64_t entry(const std::vector<int64_t>& list, size_t index) {
  return index < list.size() ? list[index] : 0;
}

// What a loop carries from one iteration to the next, and what it collects from each. Its body
// gives `extra` results before those.
class Iterations {
 public:
  Iterations(const Call& call, Items carried, size_t extra)
      : call_(call), carried_(std::move(carried)), extra_(extra) {
    if (call.output_count() < carried_.size())
      fail({"it has fewer outputs than it carries values"});
    collected_.resize(call.output_count() - carried_.size());
  }

  // Runs the body on `before`, the carried values and `after`, and gives its extra results.
  Items run(Items before, const Arrays& after) {
    Items results = checked(call_.run_graph("body", arguments(std::move(before), after)));
    auto next = results.begin() + static_cast<ptrdiff_t>(extra_);
    for (Item& value : carried_) value = *next++;
    for (Arrays& values : collected_) values.push_back(next++->as_array());
    results.resize(extra_);
    return results;
  }

  // In place of any run: finds the dtypes and shapes of what one would have collected.
  void run_never(Items before, const Arrays& after) {
    if (collected_.empty()) return;
    nothing_ = checked(
        no_iterations(call_, arguments(std::move(before), after), extra_ + carried_.size()));
  }

  // The node's outputs. The lists have an entry for each collected value.
  Items finish(const std::vector<int64_t>& axes = {},
               const std::vector<int64_t>& is_reversed = {}) {
    Items outputs = carried_;
    for (size_t index = 0; index < collected_.size(); ++index) {
      Arrays& values = collected_[index];
      if (entry(is_reversed, index) != 0) std::ranges::reverse(values);
      if (!values.empty()) {
        outputs.emplace_back(stack(values, entry(axes, index)));
        continue;
      }
      const NDArray& nothing = nothing_[extra_ + outputs.size()].array;
      Shape shape = nothing.shape().slice(1);
      shape.insert(axis_index(entry(axes, index), nothing.rank()), 0);
      outputs.emplace_back(empty(shape, nothing.dtype()));
    }
    return outputs;
  }

 private:
  Items arguments(Items before, const Arrays& after) const {
    before.insert(before.end(), carried_.begin(), carried_.end());
    before.insert(before.end(), after.begin(), after.end());
    return before;
  }

  Items checked(Items results) const {
    const size_t needed = extra_ + call_.output_count();
    if (results.size() < needed) fail({"its body has ", results.size(), " outputs, not ", needed});
    return results;
  }

  const Call& call_;
  Items carried_;
  size_t extra_;
  std::vector<Arrays> collected_;
  Items nothing_;
};

Items import_loop(const Call& call) {
  if (!call.has(0) && !call.has(1)) fail({"it has no trip count and no condition, so never ends"});
  int64_t trips = call.has(0) ? call[0].item<int64_t>() : INT64_MAX;
  if (is_trying_a_body()) trips = std::min<int64_t>(trips, 1);
  NDArray condition = call.has(1) ? call[1] : ones({}, DType::boolean);
  Items carried;
  for (size_t input = 2; input < call.input_count(); ++input) carried.push_back(call.item(input));
  Iterations loop(call, std::move(carried), 1);
  if (trips <= 0 || !condition.item<bool>()) {
    loop.run_never({zeros({}, DType::i64), ones(condition.shape(), DType::boolean)}, {});
  }
  for (int64_t trip = 0; trip < trips && (!call.has(1) || condition.item<bool>()); ++trip) {
    condition = loop.run({from_vector<int64_t>({trip}, {}), condition}, {})[0].as_array();
  }
  return loop.finish();
}

Items import_scan(const Call& call) {
  const NodeAttributes& node = call.node;
  Arrays carried = call.inputs();
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(carried)) {
    fail({"it cannot scan ", count, " of its ", carried.size(), " inputs"});
  }
  const Arrays scanned(carried.end() - count, carried.end());
  carried.resize(carried.size() - count);
  const std::vector<int64_t> axes = node.integers("scan_input_axes");
  const std::vector<int64_t> is_reversed = node.integers("scan_input_directions");
  const int64_t steps = scanned[0].size(entry(axes, 0));
  for (size_t index = 0; index < scanned.size(); ++index) {
    if (scanned[index].size(entry(axes, index)) == steps) continue;
    fail({"the inputs that it scans must all have ", steps, " steps"});
  }
  Iterations loop(call, items_of(carried), 0);
  if (steps == 0) {
    Arrays slices;
    for (size_t index = 0; index < scanned.size(); ++index) {
      const Shape& shape = scanned[index].shape();
      const size_t axis = axis_index(entry(axes, index), shape.size());
      slices.push_back(
          zeros(shape.slice(0, axis).joined(shape.slice(axis + 1)), scanned[index].dtype()));
    }
    loop.run_never({}, slices);
  }
  for (int64_t step = 0; step < steps; ++step) {
    Arrays slices;
    for (size_t index = 0; index < scanned.size(); ++index) {
      const int64_t position = entry(is_reversed, index) != 0 ? steps - 1 - step : step;
      slices.push_back(select(scanned[index], entry(axes, index), position));
    }
    loop.run({}, slices);
  }
  return loop.finish(node.integers("scan_output_axes"), node.integers("scan_output_directions"));
}

constexpr Operator control_table[] = {
    {"If", import_if, {.reads = {0}, .is_dynamic = true}},
    {"Loop", import_loop, {.is_dynamic = true}},
    {"Scan", import_scan, {.is_dynamic = true, .since = 9}},
};

}  // namespace

std::span<const Operator> control_operators() { return control_table; }

}  // namespace tenon::onnx
