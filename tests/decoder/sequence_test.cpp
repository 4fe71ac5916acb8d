// tests/python holds the decoder to transformers. These tests also run on every instruction set.

#include <algorithm>
#include <thread>

#include "support/checkpoint.hpp"
#include "support/program.hpp"
#include "support/support.hpp"
#include "tenon/decoder.hpp"
#include "tenon/tenon.hpp"

namespace tenon::testing {
namespace {

Tokens some_tokens(int64_t count, uint64_t seed = 1) {
  return randint({count}, 0, 99, seed).to_vector<int64_t>();
}

Tokens part(const Tokens& tokens, int64_t first, int64_t end) {
  return {tokens.begin() + first, tokens.begin() + end};
}

Tokens all_of(Generation stream) {
  Tokens tokens;
  while (const std::optional<int64_t> token = stream.next()) tokens.push_back(*token);
  return tokens;
}

class Decoding : public ::testing::Test {
 protected:
  const TemporaryFolder folder;
  const std::string path = write_small_checkpoint(folder.path());
  const Decoder decoder = load_decoder(path, {.threads = 2});
};

TEST_F(Decoding, APositionHasTheSameBitsHoweverItIsFed) {
  const Tokens text = some_tokens(300);
  for (const DecoderOptions& options : {DecoderOptions{.threads = 2, .cache = DType::f32},
                                        {DecoderWeights::q8, 2},
                                        {DecoderWeights::q4, 2}}) {
    const Decoder model = load_decoder(path, options);
    const NDArray whole = model.start().feed(text, {.all_logits = true});
    EXPECT_TRUE(same(model.start().feed(text), select(whole, 0, -1)));
    const Decoder on_one_thread = load_decoder(path, {options.weights, 1, options.cache});
    EXPECT_TRUE(same(on_one_thread.start().feed(text), select(whole, 0, -1)));

    Sequence alone = model.start();
    for (int64_t at = 0, turn = 0; at < 300; ++turn) {
      const int64_t end = std::min<int64_t>(at + (turn % 2 == 0 ? 1 : turn), 300);
      ASSERT_TRUE(
          same(alone.feed(part(text, at, end), {.all_logits = true}), slice(whole, 0, at, end)))
          << at;
      at = end;
    }
    std::vector<Sequence> batch{alone.fork(), model.start(), alone.fork()};
    batch[0].truncate(127);
    batch[2].truncate(290);
    const Arrays logits =
        model.feed(batch, {part(text, 127, 130), part(text, 0, 280), part(text, 290, 291)},
                   {.all_logits = true});
    EXPECT_TRUE(same(logits[0], slice(whole, 0, 127, 130)));
    EXPECT_TRUE(same(logits[1], slice(whole, 0, 0, 280)));
    EXPECT_TRUE(same(logits[2], slice(whole, 0, 290, 291)));
  }
}

TEST_F(Decoding, EveryStepAgreesWithTheReference) {
  const Scope checked({.check = true, .strict = true});
  for (const DecoderWeights weights :
       {DecoderWeights::stored, DecoderWeights::q8, DecoderWeights::q4}) {
    Sequence sequence = load_decoder(path, {weights}).start();
    EXPECT_NO_THROW(sequence.feed(some_tokens(20)));
    EXPECT_NO_THROW(sequence.feed({5}));
  }
}

TEST_F(Decoding, WeightsArePackedOnceAndShared) {
  const MemoryStats before = memory_stats();
  decoder.start().feed(some_tokens(300), {.all_logits = true});
  decoder.feed({decoder.start(), decoder.start()}, {{1}, some_tokens(400)});
  EXPECT_EQ(memory_stats().packed_bytes, before.packed_bytes);
  EXPECT_EQ(memory_stats().weights_packed, before.weights_packed);
}

TEST_F(Decoding, ARefusedCallLeavesTheSequenceAsItWas) {
  Sequence sequence = decoder.start();
  sequence.feed(some_tokens(10));
  Sequence other = decoder.start();
  const NDArray expected = sequence.fork().feed({7});
  EXPECT_TRUE(throws([&] { sequence.feed({1, 100}); }, "token 100"));
  EXPECT_TRUE(throws([&] { sequence.feed({-1}); }, "token -1"));
  EXPECT_TRUE(throws([&] { sequence.feed({}); }, "at least one"));
  EXPECT_TRUE(throws([&] { sequence.feed(some_tokens(591)); }, "limit of 600"));
  EXPECT_TRUE(throws([&] { sequence.truncate(11); }, "cut to 11"));
  EXPECT_TRUE(throws([&] { decoder.feed({sequence, other}, {{1}, {100}}); }, "token 100"));
  EXPECT_TRUE(throws([&] { decoder.feed({sequence, sequence}, {{1}, {2}}); }, "twice"));
  EXPECT_TRUE(throws([&] { decoder.feed({sequence}, {{1}, {2}}); }, "tokens for 2"));
  EXPECT_TRUE(throws([&] { load_decoder(path).feed({sequence}, {{1}}); }, "another decoder"));
  EXPECT_TRUE(throws([&] { sequence.generate({1}, {.top_p = 2}); }, "top_p"));
  EXPECT_TRUE(throws([&] { Sequence().feed({1}); }, "empty"));
  {
    // Its first step ends, and has written to the cache.
    int steps = 0;
    const CancelScope midway([&] { return ++steps > 45; });
    EXPECT_THROW(sequence.feed(some_tokens(590)), Cancelled);
  }
  EXPECT_EQ(sequence.tokens(), some_tokens(10));
  EXPECT_TRUE(same(sequence.feed({7}), expected));
}

TEST_F(Decoding, TheCacheGrowsOnDemandAndAForkHasItsOwn) {
  Sequence sequence = decoder.start();
  EXPECT_EQ(sequence.cache_bytes(), 0);
  sequence.feed(some_tokens(100));
  EXPECT_EQ(sequence.cache_bytes(), 128 * decoder.info().cache_bytes_per_token);
  Sequence fork = sequence.fork();
  const NDArray expected = sequence.fork().feed({3});
  fork.truncate(20);
  fork.feed(some_tokens(580, 2));
  EXPECT_TRUE(same(sequence.feed({3}), expected));
}

TEST_F(Decoding, GenerationStopsAndSaysWhy) {
  const Tokens prompt = some_tokens(5);
  const Tokens text = all_of(decoder.generate(prompt, {.max_tokens = 20, .end_tokens = Tokens{}}));
  ASSERT_EQ(text.size(), 20);
  Sequence sequence = decoder.start();
  for (Tokens next = prompt; const int64_t token : text) {
    EXPECT_EQ(argmax(sequence.feed(next)).item<int64_t>(), token);
    next = {token};
  }
  const auto stopped = [&](const GenerateOptions& options) {
    const Generation stream = decoder.generate(prompt, options);
    EXPECT_EQ(stream.stop_reason(), StopReason::none);
    const size_t count = all_of(stream).size();
    return std::pair(stream.stop_reason(), count);
  };
  const size_t first = std::ranges::find(text, text[9]) - text.begin();
  EXPECT_EQ(stopped({.end_tokens = Tokens{text[9]}}), std::pair(StopReason::end_token, first));
  EXPECT_EQ(stopped({.max_tokens = 0}), std::pair(StopReason::max_tokens, size_t{0}));
  EXPECT_EQ(stopped({.end_tokens = Tokens{}, .prompt_lookup = true}),
            std::pair(StopReason::context_full, size_t{596}));
  EXPECT_EQ(stopped({.temperature = 100, .seed = 1}).first, StopReason::end_token);
}

TEST_F(Decoding, AStoppedGenerationLeavesAllItsTokensInTheSequence) {
  for (const std::optional<int64_t> most : {std::optional<int64_t>(0), {4}, {}}) {
    Sequence sequence = decoder.start();
    const Generation stream =
        sequence.generate({8}, {.max_tokens = most, .temperature = 100, .seed = 1});
    Tokens text = all_of(stream);
    text.insert(text.begin(), 8);
    EXPECT_EQ(sequence.tokens(), text);
    EXPECT_EQ(stream.end_token().value_or(-1), most ? -1 : 99);
  }
}

TEST_F(Decoding, AFailureWhileSamplingChangesNoToken) {
  const Tokens prompt{1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 4, 4, 4};
  const GenerateOptions options{.max_tokens = 40, .end_tokens = Tokens{}, .prompt_lookup = true};
  Generation stream = decoder.generate(prompt, options);
  for (const int64_t token : all_of(decoder.generate(prompt, options))) {
    {
      const Monitor failing([](const CallReport& call, const NamedArrays&, const NamedArrays&) {
        if (call.op == "sample") throw OutOfMemory("none left");
      });
      EXPECT_THROW(stream.next(), OutOfMemory);
    }
    ASSERT_EQ(stream.next(), token);
  }
}

TEST_F(Decoding, ABatchMayHaveAnyNumberOfSequences) {
  std::vector<Sequence> batch(70);
  std::ranges::generate(batch, [&] { return decoder.start(); });
  std::vector<Tokens> tokens;
  for (const int64_t token : some_tokens(70)) tokens.push_back({token});
  const Arrays logits = decoder.feed(batch, tokens);
  for (size_t i = 0; i < batch.size(); ++i)
    EXPECT_TRUE(same(logits[i], decoder.start().feed(tokens[i])));
}

TEST_F(Decoding, LookupTakesFewerStepsToTheSameTokens) {
  for (const double temperature : {0.0, 0.05}) {
    GenerateOptions options{
        .max_tokens = 200, .temperature = temperature, .seed = 3, .end_tokens = Tokens{}};
    const auto run = [&] {
      Profiler profiler;  // NOLINT(misc-const-correctness): the run writes to it.
      Sequence sequence = decoder.start();
      Generation stream = sequence.generate({1, 2, 3}, options);
      for (int64_t count = 0; stream.next(); ++count) EXPECT_EQ(sequence.length(), 3 + count);
      return std::pair(sequence.tokens(),
                       std::ranges::count(profiler.calls(), "block_gather", &CallReport::op));
    };
    const auto [plain, plain_steps] = run();
    options.prompt_lookup = true;
    const auto [guessed, guessed_steps] = run();
    EXPECT_EQ(guessed, plain);
    EXPECT_LT(guessed_steps, plain_steps);
  }
}

TEST_F(Decoding, ACancelledGenerationGoesOn) {
  const GenerateOptions options{.max_tokens = 60,
                                .temperature = 0.05,
                                .seed = 5,
                                .end_tokens = Tokens{},
                                .prompt_lookup = true};
  Sequence sequence = decoder.start();
  Generation stream = sequence.generate({4}, options);
  Tokens text;
  while (text.size() < 60) {
    {
      int steps = 0;
      const CancelScope soon([&] { return ++steps > static_cast<int>(text.size() % 9); });
      if (text.size() % 9 == 0) {
        EXPECT_THROW(stream.next(), Cancelled);
      }
      // This overwrites the rows of a guess, but changes no token.
      EXPECT_THROW(sequence.feed(some_tokens(3)), Cancelled);
    }
    text.push_back(stream.next().value_or(-1));
  }
  EXPECT_EQ(text, all_of(decoder.generate({4}, options)));
  stream = sequence.generate({4});
  sequence.truncate(1);
  EXPECT_TRUE(throws([&] { stream.next(); }, "fed or cut"));
}

TEST_F(Decoding, ThreadsShareADecoder) {
  const auto text_from = [&](int seed) {
    return all_of(decoder.generate(some_tokens(30 + 40 * seed, seed), {.max_tokens = 30}));
  };
  std::vector<Tokens> texts(4);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed)
    threads.emplace_back([&, seed] { texts[seed] = text_from(seed); });
  threads.clear();
  for (int seed = 0; seed < 4; ++seed) EXPECT_EQ(texts[seed], text_from(seed));
}

#ifdef TENON_GENERATE_EXAMPLE
TEST_F(Decoding, TheExamplePrintsTheTokens) {
  std::string expected;
  for (const int64_t token : all_of(decoder.generate({1, 2}, {.max_tokens = 5})))
    expected += (expected.empty() ? "" : " ") + std::to_string(token);
  EXPECT_EQ(run_program({TENON_GENERATE_EXAMPLE, path, "1", "2", "--max-tokens", "5"}).out,
            expected + "\n");
  EXPECT_TRUE(mentions(run_program({TENON_GENERATE_EXAMPLE, path, "100"}).err, "token 100"));
}
#endif

}  // namespace
}  // namespace tenon::testing
