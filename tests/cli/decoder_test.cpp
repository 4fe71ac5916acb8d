#include <nlohmann/json.hpp>

#include "support/checkpoint.hpp"
#include "support/program.hpp"
#include "support/support.hpp"
#include "tenon/lora.hpp"

namespace tenon::testing {
namespace {

class DecoderTool : public ::testing::Test {
 protected:
  Outcome run(const std::string& command, std::vector<std::string> words) const {
    words.insert(words.begin(), {TENON_TOOL, command, path});
    return run_program(words);
  }

  nlohmann::json report(const std::string& command, std::vector<std::string> words) const {
    EXPECT_TRUE(mentions(run(command, words).out, path));
    words.emplace_back("--json");
    return nlohmann::json::parse(run(command, words).out);
  }

  const TemporaryFolder folder;
  const std::string path = write_small_checkpoint(folder.path());
};

TEST_F(DecoderTool, InfoCountsWeightsAsTheyAreHeld) {
  const nlohmann::json info = report("info", {"--weights", "q4"});
  EXPECT_EQ(info["architecture"], "llama");
  EXPECT_EQ(info["context"], 600);
  EXPECT_EQ(info["weight_bytes_by_format"]["q8_0"], 100 * 2 * 34);
}

TEST_F(DecoderTool, BenchTimesThePromptAndSingleTokens) {
  const nlohmann::json bench = report("bench", {"--prompt", "40", "--tokens", "5", "-n", "2"});
  EXPECT_EQ(bench["prompt_tokens"], 40);
  EXPECT_EQ(bench["runs"], 2);
  EXPECT_GT(bench["prompt_tokens_per_second"], 0);
  EXPECT_GT(bench["generated_tokens_per_second"], 0);
}

TEST_F(DecoderTool, ProfileShowsOneTokenOrThePrompt) {
  const auto first_inputs = [&](const std::vector<std::string>& words) {
    return report("profile", words)["nodes"][0]["inputs"].get<std::string>();
  };
  EXPECT_TRUE(mentions(first_inputs({"--prompt", "40", "-n", "1"}), "i64[1]"));
  EXPECT_TRUE(mentions(first_inputs({"--prompt", "40", "-n", "1", "--of-prompt"}), "i64[40]"));
}

TEST_F(DecoderTool, AnAdapterIsCheckedAndApplied) {
  const std::string adapter = folder.path() + "/adapter";
  Lora({{"model.layers.1.self_attn.o_proj", 64, 64}}, {.rank = 3}).save(adapter);
  EXPECT_EQ(report("info", {"--adapter", adapter})["adapter_parameters"], 2 * 3 * 64);
  EXPECT_TRUE(mentions(report("profile", {"--adapter", adapter, "--prompt", "4", "-n", "1"}).dump(),
                       "f32[64, 3]"));
  Lora({{"fc", 64, 64}}).save(adapter);
  EXPECT_TRUE(mentions(run("bench", {"--adapter", adapter}).err, "no linear layer 'fc'"));
}

TEST_F(DecoderTool, OptionsThatMeanNothingAreRefused) {
  EXPECT_TRUE(mentions(run("bench", {"--precision", "bf16"}).err, "only --threads"));
  EXPECT_TRUE(mentions(run("bench", {"--dim", "batch=2"}).err, "no inputs"));
  EXPECT_TRUE(mentions(run("bench", {"--prompt", "601"}).err, "limit of 600"));
  EXPECT_TRUE(
      mentions(run_program({TENON_TOOL, "bench", "x.onnx", "--weights", "q4"}).err, "GGUF"));
}

}  // namespace
}  // namespace tenon::testing
