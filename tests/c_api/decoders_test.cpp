#include <algorithm>

#include "c_api/handles.hpp"
#include "support/checkpoint.hpp"
#include "support/temporary_folder.hpp"

namespace tenon::testing {
namespace {

using OwnedDecoder = Owned<tenon_decoder, tenon_decoder_free>;
using OwnedSequence = Owned<tenon_sequence, tenon_sequence_free>;

class CDecoders : public ::testing::Test {
 protected:
  CDecoders() {
    const Options options = no_options();
    ok(tenon_options_set_string(options, "weights", "q8"));
    ok(tenon_decoder_load(write_small_checkpoint(folder.path()).c_str(), options, &decoder.handle));
    ok(tenon_decoder_start(decoder, &sequence.handle));
  }

  const TemporaryFolder folder;
  OwnedDecoder decoder;
  OwnedSequence sequence;
  const Sizes prompt{5, 6, 7};
};

TEST_F(CDecoders, FeedForkAndCut) {
  tenon_decoder_info info{.struct_size = sizeof info};
  ok(tenon_decoder_describe(decoder, &info));
  EXPECT_STREQ(info.architecture, "llama");
  EXPECT_EQ(Sizes(info.end_tokens, info.end_tokens + info.end_token_count), Sizes{99});
  Array all;
  ok(tenon_sequence_feed(sequence, prompt.data(), 3, TENON_ALL_LOGITS, &all.handle));
  EXPECT_EQ(shape_in(all), (Sizes{3, info.vocabulary}));

  OwnedSequence fork;
  ok(tenon_sequence_fork(sequence, &fork.handle));
  ok(tenon_sequence_truncate(sequence, 1));
  ok(tenon_sequence_truncate(fork, 2));
  tenon_sequence* const batch[] = {sequence, fork};
  const int64_t* const tokens[] = {&prompt[1], &prompt[2]};
  const size_t counts[] = {2, 1};
  tenon_array* logits[2] = {};
  ok(tenon_decoder_feed(decoder, batch, tokens, counts, 2, 0, logits));
  const Floats expected = values_in(all);
  for (tenon_array* each : logits) {
    EXPECT_EQ(values_in(each), Floats(expected.end() - info.vocabulary, expected.end()));
    tenon_array_free(each);
  }
  Array held;
  ok(tenon_sequence_tokens(fork, &held.handle));
  Sizes read(3);
  ok(tenon_array_read(held, read.data(), 3 * sizeof(int64_t)));
  EXPECT_EQ(read, prompt);
}

TEST_F(CDecoders, GenerationOutlivesItsHandles) {
  Array logits;
  ok(tenon_sequence_feed(sequence, prompt.data(), 3, 0, &logits.handle));
  ok(tenon_sequence_truncate(sequence, 0));
  const Options options = no_options();
  ok(tenon_options_set_int(options, "max_tokens", 1));
  ok(tenon_options_set_real(options, "temperature", 1));
  ok(tenon_options_set_int(options, "top_k", 1));
  ok(tenon_options_set_ints(options, "end_tokens", nullptr, 0));
  Owned<tenon_generation, tenon_generation_free> stream;
  ok(tenon_sequence_generate(sequence, prompt.data(), 3, options, &stream.handle));
  tenon_sequence_free(std::exchange(sequence.handle, nullptr));
  tenon_decoder_free(std::exchange(decoder.handle, nullptr));

  int64_t token = 0;
  tenon_stop_reason reason = 0;
  ok(tenon_generation_next(stream, &token, &reason));
  const Floats values = values_in(logits);
  EXPECT_EQ(token, std::ranges::max_element(values) - values.begin());
  EXPECT_EQ(reason, TENON_STOP_NONE);
  ok(tenon_generation_next(stream, &token, &reason));
  EXPECT_EQ(token, -1);
  EXPECT_EQ(reason, TENON_STOP_MAX_TOKENS);
}

TEST_F(CDecoders, BadArgumentsChangeNothing) {
  Array logits;
  const int64_t unknown = 100;
  EXPECT_TRUE(fails(tenon_sequence_feed(sequence, &unknown, 1, 0, &logits.handle), "token 100"));
  EXPECT_TRUE(fails(tenon_sequence_feed(sequence, prompt.data(), 3, 2, &logits.handle), "flags"));
  EXPECT_TRUE(
      fails(tenon_sequence_feed(sequence, prompt.data(), 3, 0, nullptr), "'logits' is null"));
  int64_t length = -1;
  ok(tenon_sequence_length(sequence, &length));
  EXPECT_EQ(length, 0);
  OwnedDecoder missing;
  EXPECT_TRUE(fails(tenon_decoder_load("missing.gguf", nullptr, &missing.handle), "missing.gguf",
                    TENON_FILE_ERROR));
}

}  // namespace
}  // namespace tenon::testing
