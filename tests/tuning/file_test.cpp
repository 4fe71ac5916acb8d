#include <cmath>
#include <nlohmann/json.hpp>

#include "core/random_bits.hpp"
#include "tenon/compile.hpp"
#include "tenon/files.hpp"
#include "tuning/layer.hpp"

namespace tenon::testing {
namespace {

using Json = nlohmann::json;

class TuningFile : public WithLayer {
 protected:
  /// The committed file of format version 1, as if it had been made on this machine.
  Json fixture() const {
    save_tuning(folder_ / "here.json");
    Json file = Json::parse(MappedFile("tests/tuning/files/version_1.json").bytes());
    const Json here = Json::parse(folder_.read("here.json")).at("machine");
    for (const auto& [key, value] : file.at("machine").items()) value = here.at(key);
    return file;
  }

  /// The fixture with the JSON `value` at `pointer`.
  std::string changed(const std::string& pointer, const std::string& value) const {
    Json file = fixture();
    file[Json::json_pointer(pointer)] = Json::parse(value);
    return file.dump();
  }

  bool load(std::string_view bytes) const { return load_tuning(folder_.write("t.json", bytes)); }

  TemporaryFolder folder_;
  CapturedLog log_;
};

TEST_F(TuningFile, VersionOneKeepsLoadingAndTakesEffectAtOnce) {
  layer(x_);
  ASSERT_TRUE(load(fixture().dump())) << log_.take();
  const NDArray y = layer(x_);
  EXPECT_EQ(last_call().implementation, "winograd:F(4,3) (1 thread)");
  EXPECT_TRUE(last_call().tuned);
  EXPECT_TRUE(near(y, expected(x_)));
  save_tuning(folder_ / "again.json");
  EXPECT_EQ(Json::parse(folder_.read("again.json")), fixture());
  EXPECT_EQ(log_.take(), "");
}

TEST_F(TuningFile, ALoadedChoiceKeepsNanExact) {
  ASSERT_TRUE(load(fixture().dump()));
  NDArray x = x_.copy();
  x.mutable_data<float>()[0] = NAN;
  EXPECT_TRUE(near(layer(x), expected(x)));
}

TEST_F(TuningFile, GivesACompiledFunctionTheSameKernelsWithoutTiming) {
  const Compiled function = compile([&](const Arrays& in) { return layer(layer(in[0])); });
  const auto kernels = [&] {
    Profiler profiler;  // NOLINT(misc-const-correctness): the run writes to it.
    function({x_});
    std::string lines;
    for (const CallReport& call : profiler.calls()) lines += call.implementation + "\n";
    return lines;
  };
  const Tuner tuner({.seconds_per_call = 0, .min_speedup = 1});
  const std::string tuned = kernels();
  save_tuning(folder_ / "first.json");
  clear_tuning();
  ASSERT_TRUE(load_tuning(folder_ / "first.json"));
  EXPECT_EQ(kernels(), tuned);
  // Timing again would have given other seconds.
  save_tuning(folder_ / "second.json");
  EXPECT_EQ(folder_.read("second.json"), folder_.read("first.json"));
  EXPECT_FALSE(tuning_choices().empty());
}

TEST_F(TuningFile, AChoiceThatDoesNotApplyLeavesTheDefault) {
  const std::string call = fixture()["choices"][0]["call"];
  const auto expect_default = [&](const std::string& key, const Json& value) {
    clear_tuning();
    ASSERT_TRUE(load(changed("/choices/0/" + key, value.dump())));
    const NDArray y = layer(x_);
    EXPECT_FALSE(last_call().tuned) << value;
    EXPECT_TRUE(mentions(to_string(last_call()), "does not apply")) << value;
    EXPECT_TRUE(near(y, expected(x_)));
  };
  expect_default("implementation", "gone");
  // As if the kernels had been numbered anew: the name decides.
  expect_default("variant", 1);
  expect_default("variant", 5);
  expect_default("threads", 3);
  expect_default("backend", "reference");
  {
    const Scope direct({.winograd = false});
    expect_default("call", call + ", no Winograd");
  }
  const Scope named({.backend = Backend::onednn});
  expect_default("call", call + ", backend onednn");
}

TEST_F(TuningFile, AStaleOrDamagedFileIsIgnoredWithItsReason) {
  const std::string good = fixture().dump();
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {good.substr(0, good.size() / 2), "damaged"},
      {"[1, 2]", "not a tuning file"},
      {std::string(100000, '['), "nested"},
      {std::string(200000, ','), "values"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {changed("/version", "2"), "format version 2"},
      {changed("/machine/cpu", R"("Another")"), "cpu 'Another'"},
      {changed("/machine/tenon", R"("0.0.0")"), "tenon '0.0.0'"},
      {changed("/machine/onednn", R"("2.6")"), "onednn '2.6'"},
      {changed("/machine/simd", R"("MMX")"), "simd 'MMX'"},
      {changed("/choices", "{}"), "'choices'"},
      {changed("/choices/1", "7"), "'call'"},
      {changed("/choices/1", fixture()["choices"][0].dump()), "two choices"},
      {changed("/choices/0/threads", "-1"), "'threads'"},
      {changed("/choices/0/variant", "4294967297"), "'variant'"},
      {changed("/choices/0/backend", R"("gpu")"), "gpu"},
      {changed("/choices/0/implementation", R"("\u001b[2J")"), "control characters"},
  };
  for (const auto& [bytes, reason] : cases) {
    EXPECT_FALSE(load(bytes)) << reason;
    const std::string warning = log_.take();
    EXPECT_TRUE(mentions(warning, "t.json' is ignored"));
    EXPECT_TRUE(mentions(warning, reason));
    EXPECT_TRUE(tuning_choices().empty()) << reason;
  }
  EXPECT_FALSE(load_tuning(folder_ / "missing.json"));
  EXPECT_TRUE(mentions(log_.take(), "missing.json"));
}

TEST_F(TuningFile, AFileOfTheFirstReleaseIsSetAsideForItsVersionAlone) {
  Json file = Json::parse(MappedFile("tests/released/0.1/files/tuning.json").bytes());
  const auto expect_set_aside = [&] {
    EXPECT_FALSE(load(file.dump()));
    EXPECT_TRUE(mentions(log_.take(), "is ignored: it was made with tenon '0.1.0'"));
    EXPECT_TRUE(tuning_choices().empty());
  };
  expect_set_aside();
  file["machine"] = fixture()["machine"];
  file["machine"]["tenon"] = "0.1.0";
  expect_set_aside();
  file["machine"] = fixture()["machine"];
  EXPECT_TRUE(load(file.dump())) << log_.take();
}

TEST_F(TuningFile, NoChangedByteGivesAWrongResult) {
  const std::string good = fixture().dump();
  const NDArray right = expected(x_);
  for (size_t i = 0; i < good.size(); ++i) {
    std::string bytes = good;
    bytes[i] = static_cast<char>(bytes[i] ^ 1 << random_bits(1, i) % 8);
    clear_tuning();
    if (!load(bytes)) continue;
    ASSERT_TRUE(near(layer(x_), right)) << bytes;
  }
}

TEST_F(TuningFile, AFailedSaveThrows) {
  EXPECT_THROW(save_tuning(folder_ / "no/such/folder.json"), FileError);
}

}  // namespace
}  // namespace tenon::testing
