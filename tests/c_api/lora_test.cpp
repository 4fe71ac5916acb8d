#include "c_api/handles.hpp"
#include "support/checkpoint.hpp"
#include "support/temporary_folder.hpp"

namespace tenon::testing {
namespace {

using OwnedLora = Owned<tenon_lora, tenon_lora_free>;

TEST(CLora, AddsItsTermAndMerges) {
  const char* const names[] = {"first", "head"};
  const int64_t inputs[] = {2, 3};
  const int64_t outputs[] = {3, 5};
  const Options options = no_options();
  ok(tenon_options_set_int(options, "rank", 1));
  ok(tenon_options_set_real(options, "alpha", 2));
  ok(tenon_options_set_string(options, "heads", "head"));
  OwnedLora lora;
  ok(tenon_lora_create(names, inputs, outputs, 2, options, &lora.handle));
  const char* name = nullptr;
  Array a;
  Array b;
  ok(tenon_lora_parameter(lora, 0, &name, &a.handle));
  ok(tenon_lora_parameter(lora, 1, &name, &b.handle));
  EXPECT_STREQ(name, "first.lora_B.weight");
  EXPECT_TRUE(fails(tenon_lora_parameter(lora, 2, &name, &b.handle), "for 2 parameters"));

  const Array ones = floats({1, 1, 1}, {3, 1});
  tenon_array* const sum[] = {b, ones};
  ok(tenon_no_grad_begin());
  ok(tenon_call("add", sum, 2, nullptr, &b.handle, nullptr, 1));
  ok(tenon_no_grad_end());
  const Floats row = values_in(a);
  Array y;
  ok(tenon_lora_apply(lora, "first", floats({0, 1}, {2}), floats({0, 0, 0}, {3}), nullptr,
                      &y.handle));
  EXPECT_EQ(values_in(y), Floats(3, 2 * row[1]));
  Array delta;
  ok(tenon_lora_delta(lora, "first", 2, 3, 1, &delta.handle));
  EXPECT_EQ(shape_in(delta), (Sizes{2, 3}));
  EXPECT_EQ(values_in(delta)[2], 2 * row[0]);

  ok(tenon_lora_require_fit(lora, names, inputs, outputs, 1));
  EXPECT_TRUE(fails(tenon_lora_require_fit(lora, names, inputs, inputs, 2), "another model"));
  EXPECT_TRUE(
      fails(tenon_lora_create(names, inputs, outputs, 1, options, &lora.handle), "'heads'"));
}

/// The logits after some tokens, from a decoder that is then freed.
Floats logits_after(const Sizes& tokens, tenon_decoder* decoder) {
  Owned<tenon_sequence, tenon_sequence_free> sequence;
  ok(tenon_decoder_start(decoder, &sequence.handle));
  tenon_decoder_free(decoder);
  Array logits;
  ok(tenon_sequence_feed(sequence, tokens.data(), tokens.size(), TENON_ALL_LOGITS, &logits.handle));
  return values_in(logits);
}

TEST(CLora, TrainsADecoderThatThenGenerates) {
  const TemporaryFolder folder;
  const std::string path = write_small_checkpoint(folder.path() + "/base");
  OwnedLora lora;
  ok(tenon_lora_create_for_decoder(path.c_str(), nullptr, &lora.handle));
  Owned<tenon_trainable_decoder, tenon_trainable_decoder_free> decoder;
  ok(tenon_trainable_decoder_load(path.c_str(), lora, nullptr, &decoder.handle));

  size_t count = 0;
  ok(tenon_lora_parameter_count(lora, &count));
  ASSERT_EQ(count, 2 * 2 * 7);
  std::vector<const char*> names(count);
  std::vector<tenon_array*> parameters(count);
  for (size_t i = 0; i < count; ++i) ok(tenon_lora_parameter(lora, i, &names[i], &parameters[i]));
  Owned<tenon_optimizer, tenon_optimizer_free> optimizer;
  ok(tenon_optimizer_create("adamw", names.data(), parameters.data(), count, 1e-2, nullptr,
                            &optimizer.handle));

  const Sizes text{5, 6, 7, 8, 9, 3};
  const Sizes shape{1, 6};
  Array tokens;
  ok(tenon_array_from_data(TENON_I64, shape.data(), 2, text.data(), 6 * sizeof(int64_t),
                           &tokens.handle));
  Floats losses;
  for (int step = 0; step < 5; ++step) {
    Array loss;
    ok(tenon_trainable_decoder_loss(decoder, tokens, nullptr, nullptr, &loss.handle));
    std::vector<tenon_array*> gradients(count);
    ok(tenon_grad(loss, nullptr, parameters.data(), count, nullptr, gradients.data()));
    ok(tenon_optimizer_step(optimizer, gradients.data(), count));
    for (tenon_array* gradient : gradients) tenon_array_free(gradient);
    losses.push_back(values_in(loss)[0]);
  }
  for (tenon_array* parameter : parameters) tenon_array_free(parameter);
  EXPECT_LT(losses.back(), losses.front() - 0.5);

  const std::string saved = folder.path() + "/adapter";
  const std::string merged = folder.path() + "/merged";
  OwnedLora loaded;
  ok(tenon_lora_save(lora, saved.c_str()));
  ok(tenon_lora_load(saved.c_str(), &loaded.handle));
  const Options as_f32 = no_options();
  ok(tenon_options_set_string(as_f32, "dtype", "f32"));
  ok(tenon_decoder_save_merged(path.c_str(), loaded, merged.c_str(), as_f32));
  const Options exact = no_options();
  ok(tenon_options_set_string(exact, "cache", "f32"));
  tenon_decoder* generating[2] = {};
  ok(tenon_decoder_load_adapted(path.c_str(), loaded, exact, &generating[0]));
  ok(tenon_decoder_load(merged.c_str(), exact, &generating[1]));
  Array logits;
  ok(tenon_trainable_decoder_logits(decoder, tokens, nullptr, &logits.handle));
  const Floats expected = values_in(logits);
  for (tenon_decoder* each : generating) {
    const Floats found = logits_after(text, each);
    ASSERT_EQ(found.size(), expected.size());
    for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], 1e-3);
  }
}

TEST(CLora, ADecodersGeneratorIsCopiedInAndOut) {
  const TemporaryFolder folder;
  const std::string path = write_small_checkpoint(folder.path());
  OwnedLora lora;
  ok(tenon_lora_create_for_decoder(path.c_str(), nullptr, &lora.handle));
  Owned<tenon_trainable_decoder, tenon_trainable_decoder_free> decoder;
  ok(tenon_trainable_decoder_load(path.c_str(), lora, nullptr, &decoder.handle));
  Owned<tenon_generator, tenon_generator_free> generator;
  ok(tenon_generator_create(7, &generator.handle));
  int64_t draws[2] = {};
  ok(tenon_trainable_decoder_set_generator(decoder, generator));
  ok(tenon_generator_draw(generator, &draws[0]));
  ok(tenon_trainable_decoder_get_generator(decoder, generator));
  ok(tenon_generator_draw(generator, &draws[1]));
  EXPECT_EQ(draws[0], draws[1]);
}

}  // namespace
}  // namespace tenon::testing
