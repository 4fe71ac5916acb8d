#include <algorithm>

#include "harness.hpp"

using namespace tenon;

PART(attributes) {
  const Attributes all = {Attribute("none"),
                          {"flag", true},
                          {"int", 1},
                          {"wide", int64_t{2}},
                          {"real", 0.5},
                          {"text", "a"},
                          {"string", std::string("b")},
                          {"dtype", DType::u8},
                          {"dims", Dims{1, 2}},
                          {"stride", {2, 2}},
                          {"reals", {0.5, 1.5}},
                          {"vector", std::vector<double>{2.5}}};
  CHECK(all[0].kind() == Attribute::Kind::none && all[1].boolean() && all[2].integer() == 1);
  CHECK(all[3].real() == 2 && all[4].real() == 0.5 && all[5].text() + all[6].text() == "ab");
  CHECK(all[7].text() == "u8" && all[8].integers() == Dims({1, 2}) && all[10].reals()[1] == 1.5);
  CHECK(all[11].name() == "vector" && to_string(find_attribute(all, "stride")) == "stride=[2, 2]");
  THROWS(Error, all[5].integer());
}

PART(registry) {
  const NDArray x = wave({2, 3}), y = ones({2, 3});
  CHECK(near(call("softmax", {x}, {{"axis", 0}})[0], softmax(x, 0)));
  call("relu", {x}, {}, {{y, Request::add}});
  CHECK(near(y, relu(x) + 1));
  const OperatorInfo info = operator_info("softmax");
  CHECK(info.inputs[0] == "x" && info.outputs[0] == "y" && info.differentiable);
  CHECK(find_attribute(info.attributes, "axis").integer() == -1 && !info.backends.empty());
  CHECK(std::ranges::count(operators(), "softmax", &OperatorInfo::name) == 1);

  const CustomOperator::Kernel times = [](const Arrays& in, Arrays& out, const Attributes& given) {
    for (int64_t i = 0; i < in[0].size(); ++i) {
      out[0].mutable_data<float>()[i] = in[0].data<float>()[i] * find_attribute(given, "by").real();
    }
  };
  register_operator(
      {.name = "released_times",
       .inputs = {"x"},
       .outputs = {"y"},
       .attributes = {{"by", 2.0}},
       .infer = [](const std::vector<ArraySpec>& in, const Attributes&) { return in; },
       .kernel = times,
       .reference = times,
       .gradient =
           [](const Arrays&, const Arrays&, const Arrays& dy, const Attributes& given) {
             return Arrays{dy[0] * find_attribute(given, "by").real()};
           }});
  const NDArray w = ones({2}).set_requires_grad();
  const NDArray tripled = call("released_times", {w}, {{"by", 3}})[0];
  CHECK(holds(tripled, {3, 3}) && holds(grad(sum(tripled), {w})[0], {3, 3}));
}

PART(settings) {
  const Settings before = current_settings();
  std::string lines;
  set_log_handler([&](std::string_view line) { lines += line; });
  set_num_threads(1);
  set_backend(parse_backend("native"));
  set_check(true);
  set_strict(true);
  set_log(parse_log("dispatch"));
  relu(ones({1}));
  Settings now = current_settings();
  CHECK(num_threads() == 1 && now.backend == Backend::native && *now.check && *now.strict);
  CHECK(lines.find("relu") != std::string::npos && to_string(*now.log) == "dispatch");
  configure(before);
  set_log_handler({});
  {
    const Scope scope(
        {Backend::reference, 1, false, false, Log::warnings, true, false, Precision::f32});
    now = current_settings();
    CHECK(to_string(*now.backend) == "reference" && *now.flush_denormals && !*now.winograd);
  }
  CHECK(current_settings().backend == before.backend && to_string(Backend::automatic) == "auto");
  CHECK(parse_precision("bf16") == Precision::bf16 && to_string(Precision::f32) == "f32");

  const SystemInfo info = system_info();
  CHECK(info.version == version() && info.threads == num_threads() && !to_string(info).empty());
}

PART(observers) {
  const NDArray x = wave({2, 3});
  int seen = 0;
  Profiler profiler;
  const Monitor monitor(
      [&](const CallReport& report, const NamedArrays& in, const NamedArrays& out) {
        seen += report.op == "softmax" && near(in["x"], x) && out.contains("y");
      });
  const Scope outer = Scope::named("outer", "tag");
  const auto inner = Scope::named("inner");
  softmax(x);
  softmax(x);
  const CallReport call = last_call();
  CHECK(seen == 2 && call.name == "outer/inner" && call.tag == "tag" && call.elements == 6);
  CHECK(call.cache_hit && call.attributes == "axis=-1" && call.inputs == "f32[2, 3]");
  CHECK(!call.implementation.empty() && to_string(call).find("softmax") != std::string::npos);
  const ProfileRow row = profiler.rows().at(0);
  CHECK(profiler.calls().size() == 2 && row.calls == 2 && row.op == "softmax");
  CHECK(profiler.table().find("softmax") != std::string::npos);
  profiler.clear();
  CHECK(profiler.calls().empty());
}

PART(memory) {
  const CacheLimits before = cache_limits();
  set_cache_bytes(1 << 20);
  set_cache_limits({.entries = 9, .onednn_entries = 8});
  CHECK(cache_limits().bytes == 1 << 20 && cache_limits().entries == 9);
  set_cache_limits(before);
  release_memory();
  const uint64_t misses = cache_stats().misses;
  const NDArray x = relu(ones({1 << 16}));
  CHECK(cache_stats().misses > misses && memory_stats().live_bytes >= 4 << 16);
  clear_cache();
  CHECK(cache_stats().entries == 0);
}

PART(compiling) {
  const NDArray x = wave({2, 3}), w = wave({4, 3}, 1), expected = relu(linear(x, w));
  bool was_traced = false;
  const Compiled one = compile([&](const Arrays& in) {
    was_traced = is_traced(in[0]) && !is_traced(w);
    return relu(linear(in[0], w));
  });
  CHECK(near(one({x})[0], expected) && was_traced && one.programs() == 1);
  const ProgramInfo info = one.prepare({x});
  CHECK(info.outputs.at(0) == ArraySpec({{2, 4}, DType::f32}) && info.steps > 0);
  const NDArray y = zeros({2, 4});
  one.run({x}, {y});
  CHECK(near(y, expected) && one.graphviz({x}).find("digraph") != std::string::npos);

  const Compiled::Function pair = [](const Arrays& in) {
    const Scope name = Scope::named("kept");
    return Arrays{-in[0], sum(in[0], {{in[1].item<int64_t>()}})};
  };
  const Compiled two = compile(pair, {.settings = {.threads = 1},
                                      .exact_nan = true,
                                      .fuse = false,
                                      .max_programs = 1,
                                      .keep_f32 = {"kept"},
                                      .static_inputs = {1}});
  for (const int axis : {0, 1}) CHECK(near(two.run({x, full({}, axis)})[1], sum(x, {{axis}})));
  CHECK(two.programs() == 1);
  CHECK(near(Compiled([](const Arrays& in) { return in; }, {}).run({x}, {})[0], x));
}

PART(tuning) {
  std::string log;
  set_log_handler([&](std::string_view line) { log += line; });
  const NDArray x = wave({1, 8, 6, 6}), w = wave({8, 8, 3, 3}, 1), expected = conv(x, w);
  {
    const Tuner tuner({.seconds_per_call = 0, .min_speedup = 1});
    CHECK(near(conv(x, w), expected));
  }
  const std::vector<TuningChoice> choices = tuning_choices();
  CHECK(!choices.empty() && !choices[0].implementation.empty());
  save_tuning(scratch("tuning.json"));
  clear_tuning();
  CHECK(tuning_choices().empty() && load_tuning(scratch("tuning.json")));
  CHECK(tuning_choices().size() == choices.size());
  clear_tuning();

  // Only the release itself, on the machine that wrote it, may take this one.
  log.clear();
  const bool is_taken = load_tuning(stored("tuning.json"));
  CHECK(is_taken ? version() == "0.1.0" : log.find("warning") != std::string::npos);
  CHECK(tuning_choices().empty() != is_taken);
  const NamedArrays sample = load_safetensors(stored("sample.safetensors"));
  CHECK(near(load_onnx(stored("f32.onnx")).run(sample)["y"], load_npy(stored("f32_y.npy"))));
  clear_tuning();
  set_log_handler(nullptr);
}
