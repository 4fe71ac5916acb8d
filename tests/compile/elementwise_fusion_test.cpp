#include <cmath>

#include "compile/steps.hpp"

namespace tenon::testing {
namespace {

/// Expects the bits of the separate native calls, also in check mode, and gives the steps.
std::string exact_steps(const Function& function, const Arrays& inputs,
                        const CompileOptions& options = {}) {
  const Scope native({.backend = Backend::native});
  const NDArray expected = function(inputs);
  const Compiled compiled = compile(function, options);
  EXPECT_TRUE(same(compiled(inputs)[0], expected));
  const std::string steps = steps_in(compiled, inputs);
  const Scope checked({.check = true});
  EXPECT_TRUE(same(compiled(inputs)[0], expected));
  return steps;
}

Verdict is_one_step(const std::string& steps) {
  const bool holds = steps.starts_with('[') && steps.find(']') == steps.size() - 1;
  return Verdict(holds) << steps;
}

Arrays seeded_arrays(const std::vector<Shape>& shapes) {
  Arrays arrays;
  for (const Shape& shape : shapes) arrays.push_back(seeded(shape, arrays.size() + 1));
  return arrays;
}

NDArray gate_gradient(const Arrays& in) { return call("silu_backward", {in[0] * in[2], in[1]})[0]; }

/// A Huber loss, spelled out: its difference has several readers, and one result is bool.
NDArray spelled_loss(const Arrays& in) {
  const NDArray distance = abs(in[0] - in[1]);
  return where(less(distance, 1), 0.5 * distance * distance, distance - 0.5) * in[2];
}

TEST(ElementwiseFusion, GivesTheBitsOfTheSeparateCallsAtEverySize) {
  for (const int64_t size : {1, 15, 16, 17, 1023, 1025, 40001}) {
    SCOPED_TRACE(size);
    const Arrays in = seeded_arrays({{size}, {size}, {size}});
    EXPECT_EQ(exact_steps(gate_gradient, in), "[multiply silu_backward]");
    EXPECT_TRUE(is_one_step(exact_steps(spelled_loss, in)));
  }
  EXPECT_EQ(compile(spelled_loss)(seeded_arrays({{0, 3}, {0, 3}, {3}}))[0].shape(), Shape({0, 3}));
  EXPECT_TRUE(is_one_step(steps_of(spelled_loss, seeded_arrays({{33}, {33}, {33}}))));
}

TEST(ElementwiseFusion, TakesEveryFormulaOnFloatsAndKeepsNan) {
  NDArray x = seeded({67}, 1);
  x.set({3}, NAN);
  x.set({4}, INFINITY);
  x.set({5}, -INFINITY);
  const Arrays in = {x, flip(x, {0}), seeded({67}, 2)};
  int formulas = 0;
  for (const OperatorInfo& info : operators()) {
    const size_t count = info.inputs.size();
    if (count == 0 || count > 2 || info.outputs.size() != 1) continue;
    const auto formula = [&](const Arrays& given) {
      Arrays operands = {given[0] - given[2], given[1]};
      operands.resize(count);
      return call(info.name, operands)[0];
    };
    std::string graph;
    try {
      graph = compile(formula).graphviz(in);
    } catch (const InvalidArgument&) {
      continue;
    }
    if (graph.find("fused_elementwise") == std::string::npos) continue;
    SCOPED_TRACE(info.name);
    EXPECT_EQ(exact_steps(formula, in), "[subtract " + info.name + "]");
    ++formulas;
  }
  EXPECT_GE(formulas, 85);
}

TEST(ElementwiseFusion, BroadcastsItsOperandsInEveryLayout) {
  const auto function = [](const Arrays& in) {
    return tanh((in[0] * in[2] + in[3]) * in[1] - in[4]) / in[5];
  };
  for (const int64_t channels : {3, 16, 21}) {
    const Shape image{2, channels, 5, 7};
    const Arrays plain =
        seeded_arrays({image, image, {channels, 1, 1}, {2, 1, 5, 7}, {7}, {1, 1, 1, 1}});
    for (const Arrangement first : arrangements) {
      for (const Arrangement others : arrangements) {
        SCOPED_TRACE(::testing::Message()
                     << channels << " " << name_of(first) << " " << name_of(others));
        Arrays in = arranged(plain, others);
        in[0] = arranged(plain[0], first);
        EXPECT_EQ(exact_steps(function, in), "[multiply add multiply subtract tanh divide]");
      }
    }
  }
}

TEST(ElementwiseFusion, StaysChannelsLastBetweenConvolutions) {
  const NDArray weight = seeded({16, 16, 1, 1}, 1);
  const auto function = [&](const Arrays& in) {
    const NDArray x = conv(in[0], weight);
    return conv(sin(x * in[1]) * x + x, weight);
  };
  const Arrays in = seeded_arrays({{2, 16, 9, 9}, {2, 16, 1, 1}});
  EXPECT_EQ(steps_of(function, in), "conv [multiply sin multiply add] conv");
  EXPECT_EQ(calls_of(compile(function), in).at(1).bytes_reordered, 0);
}

TEST(ElementwiseFusion, ServesOpenSizesWithOneTrace) {
  int traces = 0;
  const Compiled compiled = compile(
      [&](const Arrays& in) {
        ++traces;
        return gate_gradient({spelled_loss(in), in[1], in[2]});
      },
      {.open_axes = {{.input = 0, .and_later = true}}});
  for (const auto& [rows, columns] : {std::pair{3, 17}, {200, 5}, {2, 2050}}) {
    const Arrays in = seeded_arrays({{rows, columns}, {rows, columns}, {columns}});
    EXPECT_TRUE(same(compiled(in)[0], gate_gradient({spelled_loss(in), in[1], in[2]})));
    EXPECT_EQ(calls_of(compiled, in).size(), 1);
  }
  EXPECT_EQ(traces, 1);
  EXPECT_TRUE(throws([&] { compiled(seeded_arrays({{3, 17}, {3, 16}, {17}})); }, "broadcast"));
}

TEST(ElementwiseFusion, ServesTheGradientsOfACompiledStep) {
  const auto gradient = [](const Arrays& in) {
    const NDArray gate = matmul(in[0], in[1]).set_requires_grad();
    return grad(sum(silu(gate) * in[2] * in[3]), {gate})[0];
  };
  const Arrays in = seeded_arrays({{9, 5}, {5, 33}, {9, 33}, {33}});
  EXPECT_TRUE(mentions(steps_of(gradient, in), "multiply silu_backward]"));
}

TEST(ElementwiseFusion, TakesArraysBeyondTheCaches) {
  const Arrays in = seeded_arrays({{1100003}, {1100003}, {1100003}});
  EXPECT_TRUE(same(compile(gate_gradient)(in)[0], gate_gradient(in)));
}

TEST(ElementwiseFusion, SplitsWhatOneKernelCannotHold) {
  const auto sum_of_all = [](const Arrays& in) {
    NDArray total = add_n({in[0], in[1], in[2]});
    for (size_t i = 3; i < in.size(); ++i) total = total + in[i];
    return total;
  };
  EXPECT_EQ(exact_steps(sum_of_all, seeded_arrays(std::vector(8, Shape{1500}))),
            "[add add add add add add add]");
  EXPECT_EQ(exact_steps(sum_of_all, seeded_arrays(std::vector(15, Shape{1500}))),
            "[add add add add add add add] [add add add add add add add]");

  // Twenty results are alive at once, and there are more numbers than a kernel has inputs.
  const auto wide = [](const Arrays& in) {
    Arrays parts = {in[0]};
    for (int i = 0; i < 20; ++i) parts.push_back(sin(parts.back()));
    NDArray total = in[0];
    for (int i = 20; i > 0; --i) total = i > 10 ? total + parts[i] : total * (i + 0.5) - parts[i];
    return total;
  };
  EXPECT_TRUE(mentions(exact_steps(wide, seeded_arrays({{3000}})), "] ["));

  const auto many_shapes = [](const Arrays& in) { return in[0] + in[1] + in[2] + in[3] + in[4]; };
  EXPECT_EQ(exact_steps(many_shapes, seeded_arrays({{3, 4, 5}, {5}, {4, 1}, {3, 1, 1}, {4, 5}})),
            "add [add add add]");
}

TEST(ElementwiseFusion, MayOverwriteAnInputThatItReadsLate) {
  const auto function = [](const Arrays& in) {
    const NDArray x = cumsum(in[0], 1);
    return cumsum(exp(-abs(x)) * x + x, 1);
  };
  const Arrays in = seeded_arrays({{3, 1111}});
  EXPECT_EQ(exact_steps(function, in), "cumsum [abs negative exp multiply add] cumsum");
  EXPECT_LT(compile(function).prepare(in).arena_bytes, 2 * in[0].size() * sizeof(float));
}

TEST(ElementwiseFusion, PassesCheckModeWhereRoundingIsMagnified) {
  const Arrays in = {seeded({5000}, 1, DType::f32, -1e-3, 1e-3)};
  EXPECT_EQ(exact_steps([](const Arrays& x) { return (exp(x[0]) - 1) * 1e4; }, in),
            "[exp subtract multiply]");
  const auto near_tie = [](const Arrays& x) { return greater(log(exp(x[0])), x[0]); };
  EXPECT_EQ(exact_steps(near_tie, in), "[exp log greater]");
}

TEST(ElementwiseFusion, LeavesAloneWhatItWouldNotSpeedUp) {
  const Arrays in = seeded_arrays({{4, 17}, {17}});
  const auto small_part = [](const Arrays& x) { return x[0] * exp(x[1]); };
  EXPECT_EQ(steps_of(small_part, in), "exp multiply");
  const auto second_reader = [](const Arrays& x) {
    const NDArray e = exp(x[0]);
    return e * cumsum(e, 1);
  };
  EXPECT_EQ(steps_of(second_reader, in), "exp cumsum multiply");
  const NDArray weight = seeded({17, 17}, 3);
  EXPECT_EQ(steps_of([&](const Arrays& x) { return gelu(linear(x[0], weight) + x[0]); }, in),
            "linear");

  const auto chain = [](const Arrays& x) { return exp(-x[0]); };
  EXPECT_EQ(steps_of(chain, {seeded({9}, 1, DType::f64)}), "negative exp");
  EXPECT_EQ(steps_of(chain, in, {.fuse = false}), "negative exp");
  EXPECT_EQ(steps_of(chain, in, {.settings = {.backend = Backend::reference}}), "negative exp");
}

TEST(ElementwiseFusion, BearsTheNamesOfItsCalls) {
  const Compiled compiled = compile([](const Arrays& in) {
    NDArray x = in[0];
    for (const char* name : {"a", "b", "c"}) {
      const Scope scope = Scope::named(name);
      x = sin(x);
    }
    return x;
  });
  EXPECT_EQ(calls_of(compiled, seeded_arrays({{4}})).at(0).name, "a+b+c");
}

}  // namespace
}  // namespace tenon::testing
