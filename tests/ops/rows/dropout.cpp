#include "ops/table.hpp"

namespace tenon::testing {
namespace {

const AddRows dropout_rows_added([] {
  const Input draw = indices({}, 1000000);
  return std::vector<Row>{
      {"dropout",
       {{{{{2, 17, 3, 5}}, draw}},
        {{{{33}}, draw}, {{"probability", 0.1}}},
        {{{{3, 5}}, draw}, {{"probability", 0.0}}},
        {{{{3, 5}}, draw}, {{"probability", 1.0}}},
        {{{{}}, draw}},
        {{{{2, 15, 20, 21}}, draw}}},
       {{{{{3}}, draw}, {{"probability", 1.5}}, "probability"},
        {{{{3}}, indices({2}, 9)}, {}, "draw"}}},
      {"random",
       {{{draw}, {{"shape", {2, 17, 3}}}},
        {{draw}, {{"shape", {300, 70}}, {"distribution", "uniform"}}},
        {{draw}, {{"shape", Dims{33}}, {"distribution", "uniform"}, {"dtype", "bf16"}}},
        {{draw}, {{"dtype", "f64"}}}},
       {{{draw}, {{"dtype", "i32"}}, "floating"}, {{indices({2}, 9)}, {}, "draw"}},
       {DType::i64}}};
});

}  // namespace
}  // namespace tenon::testing
