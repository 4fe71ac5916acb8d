#include "ops/table.hpp"

#include <algorithm>

namespace tenon::testing {
namespace {

std::vector<std::vector<Row> (*)()>& families() {
  static std::vector<std::vector<Row> (*)()> makers;
  return makers;
}

}  // namespace

AddRows::AddRows(std::vector<Row> (*make)()) { families().push_back(make); }

const std::vector<Row>& table() {
  static const std::vector<Row> rows = [] {
    std::vector<Row> all;
    for (const auto make : families()) {
      for (Row& row : make()) all.push_back(std::move(row));
    }
    std::ranges::sort(all, {}, &Row::op);
    return all;
  }();
  return rows;
}

}  // namespace tenon::testing
