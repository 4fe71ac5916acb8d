// Generates token ids with a language model. examples/chat.py does the same with text.
//
//   generate SmolLM2-135M-Instruct 1 4093 198 --max-tokens 20

#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>
#include <tenon/decoder.hpp>

int main(int count, char** words) try {
  std::string path;
  std::string weights = "stored";
  tenon::Tokens prompt;
  tenon::GenerateOptions options{.max_tokens = 64};
  CLI::App app("Prints the token ids that a language model adds to a prompt");
  app.add_option("model", path, "A GGUF file or a checkpoint's folder")->required();
  app.add_option("prompt", prompt, "Token ids")->required();
  app.add_option("--weights", weights, "stored, q8 or q4");
  app.add_option("--max-tokens", options.max_tokens);
  app.add_option("--temperature", options.temperature);
  app.add_option("--seed", options.seed);
  CLI11_PARSE(app, count, words);

  const tenon::Decoder decoder =
      tenon::load_decoder(path, {.weights = tenon::parse_decoder_weights(weights)});
  const auto start = std::chrono::steady_clock::now();
  tenon::Generation stream = decoder.generate(prompt, options);
  int made = 0;
  for (; const std::optional<int64_t> token = stream.next(); ++made)
    std::cout << (made == 0 ? "" : " ") << *token << std::flush;
  std::cout << '\n';
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::cerr << made << " tokens in " << time.count() << " s\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
