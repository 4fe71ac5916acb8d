#include "ops/table.hpp"

namespace tenon::testing {
namespace {

/// A norm, from which come its forward and backward cases.
struct Norm {
  Shape x;
  Shape parameter;
  Attributes attributes = {};
  bool on_onednn = true;
  bool has_parameters = true;
};

/// One input per letter: Data, Scale or bias, Mean, Variance, and the Running forms of these two.
std::vector<Case> cases_of(const std::vector<Norm>& norms, std::string_view letters,
                           bool on_onednn = true) {
  std::vector<Case> cases;
  for (const Norm& norm : norms) {
    Case one{{}, norm.attributes, norm.on_onednn && on_onednn};
    for (const char letter : letters) {
      const bool is_optional = letter == 'S' || letter == 'R';
      Input input{letter == 'D' ? norm.x : norm.parameter};
      if (letter == 'V' || letter == 'R') input.low = 0.5;
      input.differentiate = letter != 'R';
      one.inputs.push_back(is_optional && !norm.has_parameters ? absent() : input);
    }
    cases.push_back(one);
  }
  return cases;
}

std::vector<Case> with(std::vector<Case> cases, const Case& base, const Attributes& more,
                       bool on_onednn) {
  cases.push_back({base.inputs, base.attributes, on_onednn});
  for (const Attribute& attribute : more) cases.back().attributes.push_back(attribute);
  return cases;
}

const Input norm_image{{2, 4, 3, 3}};
const Input four{{4}, 1, 2};
const Input five{{5}, 1, 2};

std::vector<Row> batch_rows() {
  const std::vector<Norm> norms = {
      {{2, 17, 3, 5}, {17}},
      {{35, 83}, {83}, {{"epsilon", 0.1}}},
      {{3, 1, 70}, {1}},
      {{2, 5, 15}, {15}, {{"axis", -1}}},
      {{3, 2, 16, 2, 2}, {16}, {{"axis", 2}}},
      {{3, 4, 2, 3, 2}, {4}, {}, false, false},
      {{3, 33, 19, 20}, {33}},
  };
  std::vector<Case> inference = cases_of(norms, "DSSMV");
  inference = with(inference, inference[0], {{"activation", "relu"}}, true);
  inference = with(inference, inference[0], {{"activation", "silu"}}, false);
  inference = with(inference, inference[1], {{"activation", "clip"}, {"beta", 1.0}}, false);
  std::vector<Case> backward = cases_of(norms, "DDSMV");
  for (const Case& frozen : cases_of(norms, "DDSMV")) {
    backward = with(backward, frozen, {{"training", true}}, frozen.on_onednn);
  }
  return {
      {"batch_norm",
       inference,
       {{{norm_image, five, four, four, four}, {}, "scale"},
        {{norm_image, four, four, four, five}, {}, "variance"},
        {{norm_image, four, four, four, four}, {{"axis", 4}}, "axis"},
        {{norm_image, four, {{4}, 1, 2, DType::f64}, four, four}, {}, "bias"},
        {{norm_image, four, four, four, four}, {{"epsilon", -1.0}}, "epsilon"}}},
      {"batch_norm_training",
       cases_of(norms, "DSSRR"),
       {{{{{1, 4, 1, 1}}}, {}, "one value"},
        {{norm_image, four, four, four}, {}, "both"},
        {{norm_image}, {{"momentum", 1.5}}, "momentum"}}},
      {"batch_norm_backward", backward, {{{four, norm_image, four, four, four}, {}, "dy"}}},
  };
}

std::vector<Row> layer_rows() {
  const std::vector<Norm> norms = {
      {{3, 5, 17}, {17}},  {{2, 3, 5, 3}, {5, 3}, {{"axis", 2}, {"epsilon", 0.1}}},
      {{83}, {83}},        {{5, 16}, {16}, {}, false, false},
      {{131, 257}, {257}},
  };
  std::vector<Case> forward = cases_of(norms, "DSS");
  for (const Case& one : cases_of({norms[0], norms[3]}, "DSSD", false)) forward.push_back(one);
  const BadCase bad_scale{{norm_image, four}, {}, "scale"};
  const BadCase bad_gradient{{four, norm_image}, {}, "dy"};
  return {
      {"layer_norm",
       forward,
       {bad_scale,
        {{norm_image}, {{"axis", -5}}, "axis"},
        {{norm_image, absent(), absent(), four}, {}, "residual"}}},
      {"layer_norm_backward", cases_of(norms, "DDS"), {bad_gradient}},
      {"rms_norm", cases_of(norms, "DS"), {bad_scale}},
      {"rms_norm_backward", cases_of(norms, "DDS"), {bad_gradient}},
  };
}

std::vector<Row> group_rows() {
  const std::vector<Norm> norms = {
      {{2, 18, 3, 5}, {18}, {{"groups", 3}}},
      {{3, 17, 33}, {17}, {{"groups", 17}, {"epsilon", 0.1}}},
      {{3, 32}, {32}, {{"groups", 2}}},
      {{1, 4, 2, 3, 2}, {4}, {}, false, false},
      {{3, 32, 19, 20}, {32}, {{"groups", 2}}},
  };
  return {
      {"group_norm",
       cases_of(norms, "DSS", false),
       {{{norm_image}, {{"groups", 3}}, "does not divide"},
        {{norm_image}, {{"groups", 0}}, "groups"},
        {{four}, {}, "[N, C"}}},
      {"group_norm_backward", cases_of(norms, "DDS"), {{{four, norm_image}, {}, "dy"}}},
  };
}

std::vector<Row> lrn_rows() {
  const std::vector<Norm> norms = {
      {{2, 17, 3, 7}, {}, {{"alpha", 0.5}}},
      {{2, 32, 5, 6}, {}, {{"alpha", 0.5}, {"k", 2.0}}},
      {{3, 15}, {}, {{"size", 4}, {"alpha", 2.0}, {"beta", 0.6}}},
      {{1, 3, 16}, {}, {{"size", 9}, {"alpha", 1.0}, {"beta", 1.0}}},
      {{2, 1, 2, 2, 2}, {}, {{"size", 1}, {"alpha", 1.0}}},
      {{2, 32, 12, 13}, {}, {{"alpha", 0.5}}},
  };
  // oneDNN has fast kernels only for some pairs of layout and instruction set.
  return {
      {"lrn",
       cases_of(norms, "D", false),
       {{{norm_image}, {{"size", 0}}, "size"}, {{four}, {}, "x"}}},
      {"lrn_backward", cases_of(norms, "DD", false), {{{four, norm_image}, {}, "dy"}}},
  };
}

const AddRows batch_rows_added(batch_rows);
const AddRows layer_rows_added(layer_rows);
const AddRows group_rows_added(group_rows);
const AddRows lrn_rows_added(lrn_rows);

}  // namespace
}  // namespace tenon::testing
