#include <thread>

#include "c_api/handles.hpp"
#include "tenon/registry.hpp"

namespace tenon::testing {
namespace {

bool has(const char* text, const char* words) {
  return std::string(text).find(words) != std::string::npos;
}

tenon_stats stats_now() {
  tenon_stats stats = {sizeof stats};
  ok(tenon_get_stats(&stats));
  return stats;
}

TEST(CCalls, TakesAttributesAndOptionalInputs) {
  const Array x = floats({1, 2, 3, 4, 5}, {1, 1, 5});
  const Array w = floats({1, 10}, {1, 1, 2});
  const Options attributes = no_options();
  ok(tenon_options_set_ints(attributes, "stride", Sizes{1}.data(), 1));
  ok(tenon_options_set_ints(attributes, "stride", Sizes{2}.data(), 1));
  EXPECT_EQ(values_in(result_of("conv", {x, w, nullptr}, attributes)), (Floats{21, 43}));
  EXPECT_EQ(values_in(result_of("conv", {x, w, floats({1}, {1})}, attributes)), (Floats{22, 44}));

  Array y;
  ok(tenon_options_set_real(attributes, "strid", 0.5));
  EXPECT_TRUE(fails(tenon_call("conv", &x.handle, 1, attributes, &y.handle, nullptr, 1), "strid"));
  EXPECT_TRUE(fails(tenon_call("cnv", &x.handle, 1, nullptr, &y.handle, nullptr, 1), "cnv"));
  EXPECT_EQ(y.handle, nullptr);
}

TEST(CCalls, WritesAddsAndSkips) {
  const Array x = floats({-1, 2}, {2});
  const auto relu = [&](tenon_array** output, tenon_request request) {
    return tenon_call("relu", &x.handle, 1, nullptr, output, &request, 1);
  };
  const std::pair<tenon_request, Floats> rows[] = {
      {TENON_WRITE, {0, 2}}, {TENON_ADD, {10, 22}}, {TENON_SKIP, {10, 20}}};
  for (const auto& [request, wanted] : rows) {
    const Array given = floats({10, 20}, {2});
    tenon_array* entry = given;
    ok(relu(&entry, request));
    EXPECT_EQ(entry, given.handle);
    EXPECT_EQ(values_in(given), wanted);
  }
  Array y;
  Array wrong = floats({7}, {1});
  EXPECT_TRUE(fails(relu(&wrong.handle, TENON_WRITE), "relu"));
  EXPECT_EQ(values_in(wrong), Floats{7});
  EXPECT_TRUE(fails(relu(&y.handle, TENON_ADD), "needs an array"));
  EXPECT_TRUE(fails(relu(&y.handle, 9), "9 is not a request"));
  ok(relu(&y.handle, TENON_SKIP));
  EXPECT_EQ(y.handle, nullptr);
  ok(relu(&y.handle, TENON_IN_PLACE));
  EXPECT_EQ(values_in(x), (Floats{0, 2}));
}

TEST(CCalls, GivesAsManyOutputsAsAreAskedFor) {
  const Array x = floats({3, 9, 5}, {3});
  const Options k = no_options();
  ok(tenon_options_set_int(k, "k", 2));
  EXPECT_EQ(values_in(result_of("top_k", {x}, k)), (Floats{9, 5}));

  tenon_array* outputs[3] = {};
  EXPECT_TRUE(fails(tenon_call("top_k", &x.handle, 1, k, outputs, nullptr, 3), "top_k"));
  ok(tenon_call("top_k", &x.handle, 1, k, outputs, nullptr, 2));
  Sizes indices(2);
  ok(tenon_array_read(outputs[1], indices.data(), 16));
  EXPECT_EQ(indices, (Sizes{1, 2}));
  for (tenon_array* output : outputs) tenon_array_free(output);
}

TEST(CCalls, ForeignExceptionBecomesAStatus) {
  register_operator({.name = "thrower",
                     .inputs = {"x"},
                     .outputs = {"y"},
                     .infer = [](const auto& inputs, const auto&) { return inputs; },
                     .kernel = [](const auto&, auto&, const auto&) { throw std::exception(); }});
  const Array x = floats({1}, {1});
  Array y;
  EXPECT_EQ(tenon_call("thrower", &x.handle, 1, nullptr, &y.handle, nullptr, 1), TENON_OTHER_ERROR);
}

TEST(CCalls, DescribesOperatorsAndTheMachine) {
  Text names, signature, machine;
  ok(tenon_operator_names(&names.handle));
  ok(tenon_operator_signature("softmax", &signature.handle));
  ok(tenon_system_info(&machine.handle));
  EXPECT_TRUE(has(names, "\nconv\n"));
  EXPECT_STREQ(signature, "softmax(x; axis=-1) -> y");
  EXPECT_TRUE(has(machine, tenon_version()));
}

TEST(CSettings, ScopeHoldsOnItsThreadUntilItEnds) {
  const Options settings = no_options();
  ok(tenon_options_set_int(settings, "threads", 37));
  ok(tenon_options_set_string(settings, "backend", "reference"));
  ok(tenon_options_set_string(settings, "log", "dispatch"));
  std::string log;
  ok(tenon_set_log_handler(
      [](const char* line, void* context) { *static_cast<std::string*>(context) += line; }, &log));
  tenon_scope* scope = nullptr;
  ok(tenon_scope_begin(settings, &scope));
  result_of("relu", {floats({1}, {1})});
  ok(tenon_set_log_handler(nullptr, nullptr));
  Text report;
  ok(tenon_last_call(&report.handle));
  EXPECT_TRUE(has(report, "on reference"));
  EXPECT_EQ(log, report.handle);

  std::thread([&] { EXPECT_TRUE(fails(tenon_scope_end(scope), "another thread")); }).join();
  int32_t threads = 0;
  ok(tenon_num_threads(&threads));
  EXPECT_EQ(threads, 37);
  ok(tenon_scope_end(scope));
  ok(tenon_num_threads(&threads));
  EXPECT_NE(threads, 37);
}

TEST(CSettings, RefusedSettingsChangeNothing) {
  const Options settings = no_options();
  int32_t threads = 0;
  ok(tenon_options_set_int(settings, "threads", 37));
  ok(tenon_options_set_string(settings, "precision", "f8"));
  EXPECT_TRUE(fails(tenon_configure(settings), "precision must be f32 or bf16, but is 'f8'"));
  ok(tenon_options_set_string(settings, "precision", "f32"));
  ok(tenon_options_set_int(settings, "cache_bytes", -1));
  EXPECT_TRUE(fails(tenon_configure(settings), "cache_bytes=-1"));
  ok(tenon_num_threads(&threads));
  EXPECT_NE(threads, 37);

  const Options single = no_options();
  for (const int wanted : {37, 0}) {
    ok(tenon_options_set_int(single, "threads", wanted));
    ok(tenon_configure(single));
    ok(tenon_num_threads(&threads));
    EXPECT_EQ(threads == 37, wanted == 37);
  }
  ok(tenon_options_set_bool(single, "winograf", 0));
  EXPECT_TRUE(fails(tenon_configure(single), "no option 'winograf'; the options are threads,"));
}

TEST(CStats, CountsHitsAndMemory) {
  const Array x = floats(Floats(1000), {1000});
  ok(tenon_release_memory());
  const tenon_stats before = stats_now();
  for (int i = 0; i < 3; ++i) result_of("relu", {x});
  const tenon_stats after = stats_now();
  EXPECT_EQ(before.cache_entries, 0);
  EXPECT_EQ(after.cache_misses - before.cache_misses, 1);
  EXPECT_EQ(after.cache_hits - before.cache_hits, 2);
  EXPECT_GE(after.live_bytes, 4000);
}

TEST(CStats, FillsStructsOfOtherVersions) {
  tenon_stats older = {.struct_size = offsetof(tenon_stats, cache_misses), .cache_misses = 12345};
  ok(tenon_get_stats(&older));
  EXPECT_EQ(older.cache_hits, stats_now().cache_hits);
  EXPECT_EQ(older.cache_misses, 12345);

  struct {
    tenon_stats known;
    uint64_t added;
  } newer = {{sizeof newer}, 7};
  ok(tenon_get_stats(&newer.known));
  EXPECT_EQ(newer.added, 0);

  tenon_stats unset = {};
  EXPECT_TRUE(fails(tenon_get_stats(&unset), "struct_size is 0"));
}

}  // namespace
}  // namespace tenon::testing
