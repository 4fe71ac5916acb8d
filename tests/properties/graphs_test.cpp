// Any graph gives the same compiled as eager, at fixed sizes and at open ones.

#include "properties/graphs.hpp"

#include <algorithm>

#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

Shape draw_shape(Dice& dice) {
  const Shape shape{dice.between(1, 2), dice.one_of({4, 1, 3, 16, 17}), dice.one_of({4, 1, 7}),
                    dice.one_of({4, 1, 5})};
  dice.note("inputs " + to_string(shape));
  return shape;
}

CompileOptions draw_options(Dice& dice) {
  return {.settings = dice.settings(), .exact_nan = dice.one_in(5), .fuse = !dice.one_in(8)};
}

Compiled compile_graph(const RandomGraph& graph, const CompileOptions& options) {
  return compile([&](const Arrays& inputs) { return graph.results(graph.values(inputs)); },
                 options);
}

Arrays eager_values(const RandomGraph& graph, const Arrays& inputs) {
  const Scope scope({.backend = Backend::native, .threads = 1});
  return graph.values({inputs[0].copy(), inputs[1].copy()});
}

void demand_results(const Arrays& actual, const Arrays& expected, const Arrays& values,
                    const std::function<void()>& on_failure) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const Verdict verdict = near_after_cancelling(actual[i], expected[i], 5e-4, values);
    if (!verdict) on_failure();
    demand(verdict, "result " + std::to_string(i));
  }
}

void try_graph(Dice& dice) {
  const Shape shape = draw_shape(dice);
  const Arrays inputs = {dice.placed(dice.values(shape)), dice.placed(dice.values(shape))};
  const RandomGraph graph(dice, {inputs[0].copy(), inputs[1].copy()});
  const Arrays values = eager_values(graph, inputs);
  const Arrays expected = graph.results(values);
  const Compiled compiled = compile_graph(graph, draw_options(dice));
  Arrays outputs(expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (dice.one_in(4)) outputs[i] = dice.placed(dirty(expected[i].shape()));
  }
  // The second run meets what the first left in the arena.
  for (int run = 0; run < 2; ++run) {
    demand_results(compiled.run(inputs, outputs), expected, values,
                   [&] { dice.note(compiled.graphviz(inputs)); });
  }
  demand(same(inputs[0], values[0]) ? same(inputs[1], values[1]) : Verdict(false), "input changed");
}

TEST(Property, CompiledGraphsAgreeWithEagerCalls) { for_all(1000, try_graph); }

void try_open_graph(Dice& dice) {
  Shape shape = draw_shape(dice);
  const RandomGraph graph(dice, {dice.values(shape), dice.values(shape)});
  CompileOptions options = draw_options(dice);
  options.max_programs = dice.one_of({32, 1});
  std::vector<int64_t> changing;
  for (const int64_t axis : {0, 1, 2, 3}) {
    if (!dice.one_in(axis == 1 ? 8 : 2)) continue;
    changing.push_back(axis);
    options.open_axes.insert(options.open_axes.end(), {{0, axis}, {1, axis}});
  }
  if (dice.one_in(4)) options.open_axes = {{0}, {1}};
  const Compiled compiled = compile_graph(graph, options);

  const Shape drawn = shape;
  for (int call = 0; call < 5; ++call) {
    for (const int64_t axis : changing)
      shape[axis] = dice.one_of({drawn[axis], drawn[axis], 2, 3, 6, 9, 1, 0});
    dice.note("then " + to_string(shape));
    const Arrays inputs = {dice.values(shape), dice.placed(dice.values(shape))};
    Arrays values;
    try {
      values = eager_values(graph, inputs);
    } catch (const InvalidArgument&) {
      classify("refused");
      demand(throws([&] { compiled(inputs); }, ""), "eager calls refuse these sizes");
      continue;
    }
    const Arrays actual = compiled(inputs);
    const Arrays afresh = compile_graph(graph, options)(inputs);
    for (size_t i = 0; i < actual.size(); ++i)
      demand(same(actual[i], afresh[i]), "compiled afresh");
    if (!std::ranges::all_of(values, is_modest)) continue;
    classify("compared");
    demand_results(actual, graph.results(values), values,
                   [&] { dice.note(compiled.graphviz(inputs)); });
  }
}

TEST(Property, OpenSizesAgreeWithEagerCallsAndForgetEarlierOnes) { for_all(1000, try_open_graph); }

}  // namespace
}  // namespace tenon::testing
