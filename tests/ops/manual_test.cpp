// The table in docs/operators.md is the registry and the operator table, in words.

#include <algorithm>
#include <cstdlib>
#include <set>

#include "ops/suite.hpp"
#include "tenon/files.hpp"

namespace tenon::testing {
namespace {

constexpr const char* path = "docs/operators.md";
constexpr std::string_view heading =
    "| Operator | Inputs | Outputs | Attributes | Dtypes | Backends | Gradient |\n"
    "|---|---|---|---|---|---|---|\n";

template <class Items, class Spell>
std::string joined(const Items& items, const Spell& spell) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + std::string(spell(item));
  return text;
}

std::string dtypes_of(const Row& row) {
  if (std::ranges::is_permutation(row.dtypes, floats)) return "floats";
  if (std::ranges::is_permutation(row.dtypes, numbers)) return "numbers";
  if (std::ranges::is_permutation(row.dtypes, all_dtypes)) return "all";
  // A row with a single dtype, such as a quantised layer's, spells out the others in its cases.
  std::set<DType> dtypes(row.dtypes.begin(), row.dtypes.end());
  if (row.dtypes.size() == 1) {
    dtypes.clear();
    for (const Case& each : row.cases)
      dtypes.insert(each.inputs.at(0).dtype.value_or(row.dtypes[0]));
  }
  return joined(dtypes, [](DType dtype) { return to_string(dtype); });
}

std::string line_of(const Row& row) {
  const OperatorInfo info = operator_info(row.op);
  const std::string backends = joined(info.backends, [](Backend each) { return to_string(each); });
  std::string line = "| `" + info.name + "` |";
  for (const std::string& cell :
       {joined(info.inputs, std::identity{}), joined(info.outputs, std::identity{}),
        joined(info.attributes, [](const Attribute& each) { return to_string(each); }),
        dtypes_of(row), backends.empty() ? "view" : backends,
        std::string(info.differentiable ? "yes" : "")}) {
    line += cell.empty() ? " |" : " " + cell + " |";
  }
  return line + "\n";
}

std::string without(std::string text, std::string_view part) {
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos;) text.erase(at, part.size());
  return text;
}

TEST(Manual, ListsEveryOperator) {
  const std::string page(MappedFile(path).bytes());
  std::string expected = page.substr(0, page.find("| Operator |")) + std::string(heading);
  for (const Row& row : table()) expected += line_of(row);

  if (std::getenv("TENON_REWRITE_MANUAL") != nullptr) {
    ASSERT_TRUE(has_onednn()) << "Only a build with oneDNN knows every backend.";
    write_file(path, expected);
    return;
  }
  const std::string found = has_onednn() ? page : without(page, "onednn, ");
  const auto start = std::ranges::mismatch(found, expected).in1 - found.begin();
  const size_t line = found.rfind('\n', start - 1) + 1;
  EXPECT_TRUE(found == expected) << path << " is out of date; build the target operator_table."
                                 << "\nIt has:    " << found.substr(line, 120)
                                 << "\nIt needs:  " << expected.substr(line, 120);
}

}  // namespace
}  // namespace tenon::testing
