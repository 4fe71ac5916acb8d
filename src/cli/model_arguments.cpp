#include "cli/model_arguments.hpp"

#include "cli/arrays.hpp"
#include "cli/progress.hpp"
#include "cli/text.hpp"
#include "tenon/tuning.hpp"

namespace tenon::cli {
namespace {

Model load_showing_progress(const std::string& path, const ModelOptions& options) {
  const Progress progress("loading");
  return load_onnx(path, options);
}

}  // namespace

void ModelArguments::declare(const Arguments& arguments, const std::string& what) {
  arguments.add(path_, {"model", "FILE", what, /*required=*/true});
  const Arguments settings = arguments.under("SETTINGS");
  settings.add(threads_, {"-t,--threads", "N", "Threads; by default the cores that it may use"});
  settings.add(backend_, {.names = "--backend",
                          .help = "The backend that is asked first",
                          .choices = {"auto", "onednn", "native", "reference"}});
  settings.add(precision_, {.names = "--precision",
                            .help = "The arithmetic of convolutions and matrix products",
                            .choices = {"f32", "bf16"}});
  settings.add(keep_f32_, {"--keep-f32", "NODE", "A node that stays in f32 under bf16"});
  settings.flag(no_winograd_, "--no-winograd", "Use only direct convolution and plain sums");
  settings.flag(exact_nan_, "--exact-nan", "Forgo what may drop or spread a NaN");
  settings.flag(strict_, "--strict", "Fail rather than fall back to a slow reference kernel");
  settings.flag(flush_denormals_, "--flush-denormals", "Treat denormal numbers as zero");
  settings.flag(no_fuse_, "--no-fuse", "Compile, but keep each call as a step");
  settings.flag(no_compile_, "--no-compile", "Run node by node, with nothing fused");
  settings.add(seed_, {"--model-seed", "N", "The seed of the model's random nodes"});
  settings.add(tuning_, {"--tuning", "FILE", "Use the kernels that `tenon tune` chose"});
}

bool ModelArguments::has_onnx_settings() const {
  return !backend_.empty() || !tuning_.empty() || precision_ != "f32" || !keep_f32_.empty() ||
         no_winograd_ || exact_nan_ || strict_ || flush_denormals_ || no_fuse_ || no_compile_;
}

ModelOptions ModelArguments::options() const {
  return {.backend = backend_.empty() ? current_settings().backend : parse_backend(backend_),
          .threads = threads_,
          .strict = strict_,
          .flush_denormals = flush_denormals_,
          .winograd = !no_winograd_,
          .precision = parse_precision(precision_),
          .exact_nan = exact_nan_,
          .fuse = !no_fuse_,
          .keep_f32 = keep_f32_,
          .compile = !no_compile_,
          .seed = seed_};
}

Model ModelArguments::load(const std::string& path) const {
  if (!tuning_.empty()) load_tuning(tuning_);
  return load_showing_progress(path.empty() ? path_ : path, options());
}

Model ModelArguments::load_with(const ModelOptions& options) const {
  return load_showing_progress(path_, options);
}

Report ModelArguments::describe(const NamedArrays& inputs) const {
  const Scope scope({.threads = threads_});
  const std::string backend(to_string(options().backend.value_or(Backend::automatic)));
  std::vector<std::string> words = {"threads " + std::to_string(num_threads()),
                                    "backend " + backend, precision_};
  if (!keep_f32_.empty()) words.push_back(join(keep_f32_, " and ") + " in f32");
  if (no_winograd_) words.emplace_back("no Winograd");
  if (exact_nan_) words.emplace_back("exact NaN");
  if (strict_) words.emplace_back("strict");
  if (flush_denormals_) words.emplace_back("denormals flushed");
  if (no_fuse_) words.emplace_back("not fused");
  if (no_compile_) words.emplace_back("not compiled");
  const bool is_tuned = !tuning_choices().empty();
  if (is_tuned) words.emplace_back("tuned");

  Table table("ll");
  table.add({"model", path_});
  table.add({"settings", join(words)});
  Json described = Json::list();
  for (const auto& [name, array] : inputs) {
    table.add({"input", name + " " + type_text(array)});
    described.append(describe_array(name, array));
  }
  const Json settings = Json::object({{"threads", num_threads()},
                                      {"backend", backend},
                                      {"precision", precision_},
                                      {"winograd", !no_winograd_},
                                      {"exact_nan", exact_nan_},
                                      {"strict", strict_},
                                      {"flush_denormals", flush_denormals_},
                                      {"fuse", !no_fuse_},
                                      {"keep_f32", Json::list(keep_f32_)},
                                      {"compile", !no_compile_},
                                      {"tuned", is_tuned}});
  return {table.text() + "\n",
          Json::object({{"model", path_}, {"settings", settings}, {"inputs", described}})};
}

}  // namespace tenon::cli
