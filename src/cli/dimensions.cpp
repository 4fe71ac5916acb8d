#include "cli/dimensions.hpp"

#include "cli/arguments.hpp"
#include "cli/text.hpp"
#include "tenon/error.hpp"

namespace tenon::cli {

int64_t usual_size(size_t axis, size_t rank) {
  if (axis == 0) return 1;
  if (rank != 4) return 128;
  return axis == 1 ? 3 : 224;
}

std::optional<int64_t> parse_size(std::string_view text) {
  const std::optional<int64_t> size = parse_number<int64_t>(trimmed(text));
  return size >= 0 ? size : std::nullopt;
}

Dimensions::Dimensions(const std::vector<std::string>& arguments, const Model& model) {
  for (const ValueInfo& input : model.inputs()) {
    const std::vector<Dimension> shape = input.shape.value_or(std::vector<Dimension>());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].name.empty())
        usual_.try_emplace(shape[axis].name, usual_size(axis, shape.size()));
    }
  }
  std::vector<std::string> names;
  for (const auto& [name, size] : usual_) {
    names.push_back(name);
    if (const auto terms = terms_of(name); terms.size() > 1) sums_[name] = terms;
  }

  for (const std::string& argument : arguments) {
    const std::string complaint =
        "--dim takes NAME=SIZE, NAME=LEAST..MOST or NAME=OTHER+1, but got " + quote(argument);
    const size_t equals = argument.rfind('=');
    if (equals == std::string::npos) throw UsageError(complaint);
    const std::string name = argument.substr(0, equals);
    const std::string value = argument.substr(equals + 1);
    const size_t dots = value.find("..");
    const auto least = parse_size(value.substr(0, dots));
    const auto most = dots == std::string::npos ? least : parse_size(value.substr(dots + 2));
    ranges_.erase(name);
    sums_.erase(name);
    if (least && most && *least <= *most) {
      ranges_[name] = {*least, *most};
    } else if (sums_[name] = terms_of(value); sums_[name].empty()) {
      throw UsageError(complaint);
    }
    if (usual_.contains(name)) continue;
    throw InvalidArgument("the model's inputs have no dimension " + quote(name) + "; they name " +
                          (names.empty() ? "none" : join(names)));
  }
}

std::vector<std::string> Dimensions::terms_of(std::string_view text) const {
  std::vector<std::string> terms;
  for (const std::string_view part : split(text, "+")) {
    const std::string& term = terms.emplace_back(trimmed(part));
    if (!parse_size(term) && !usual_.contains(term)) return {};
  }
  return terms;
}

std::vector<std::string> Dimensions::ranges() const {
  std::vector<std::string> texts;
  for (const auto& [name, range] : ranges_) {
    if (range.least < range.most)
      texts.push_back(name + "=" + std::to_string(range.least) + ".." + std::to_string(range.most));
  }
  return texts;
}

Sizes Dimensions::draw(Generator& generator) const {
  Sizes sizes;
  for (const auto& [name, range] : ranges_) {
    const uint64_t others = range.most - range.least;
    sizes[name] = range.least + static_cast<int64_t>(others ? generator.draw() % (others + 1) : 0);
  }
  return sizes;
}

int64_t Dimensions::size_of(const std::string& name, int64_t usual, Sizes& sizes) const {
  constexpr int64_t pending = -1;
  const auto sum = sums_.find(name);
  const auto [entry, is_new] = sizes.try_emplace(name, sum == sums_.end() ? usual : pending);
  if (entry->second != pending) return entry->second;
  if (!is_new) throw UsageError("--dim gives " + quote(name) + " in terms of itself");
  int64_t total = 0;
  for (const std::string& term : sum->second) {
    const std::optional<int64_t> number = parse_size(term);
    if (__builtin_add_overflow(total, number ? *number : size_of(term, usual_.at(term), sizes),
                               &total))
      throw UsageError("--dim makes " + quote(name) + " too large");
  }
  return entry->second = total;
}

}  // namespace tenon::cli
