#include "ops/table.hpp"

namespace tenon::testing {
namespace {

/// One convolution, which serves as a case of all four operators.
struct Layer {
  Shape x;
  Shape weight;
  Shape y;
  Attributes attributes = {};
  /// What a deconvolution of y needs to give the shape of x.
  Dims output_padding = {};
};

std::vector<Layer> layers() {
  return {
      {{2, 17, 6, 7}, {15, 17, 3, 3}, {2, 15, 6, 7}, {{"padding", {1}}}},
      {{1, 3, 12, 11}, {16, 3, 5, 5}, {1, 16, 6, 6}, {{"stride", {2}}, {"padding", {2}}}, {1, 0}},
      {{2, 16, 3, 5}, {17, 16, 1, 1}, {2, 17, 3, 5}},
      {{2, 5, 4, 5}, {3, 5, 1, 1}, {2, 3, 2, 3}, {{"stride", {2}}}, {1, 0}},
      {{1, 1, 1}, {1, 1, 1}, {1, 1, 1}},
      {{2, 17, 45}, {33, 17, 5}, {2, 33, 45}, {{"padding", {6}}, {"dilation", {3}}}},
      {{1, 9, 40}, {5, 9, 8}, {1, 5, 10}, {{"stride", {4}}, {"padding", {2}}}},
      {{1, 5, 9, 4}, {18, 5, 3, 3}, {1, 18, 9, 4}, {{"padding", {2, 5}}, {"dilation", {2, 5}}}},
      {{2, 4, 19},
       {6, 2, 3},
       {2, 6, 6},
       {{"stride", {3}}, {"padding", {0}}, {"padding_end", {2}}, {"dilation", {2}}, {"groups", 2}},
       {1}},
      {{1, 2, 4, 5, 6},
       {3, 2, 2, 3, 2},
       {1, 3, 3, 3, 4},
       {{"stride", {1, 2, 1}}, {"padding", {0, 1, 0}}, {"dilation", {1, 1, 2}}}},
      {{2, 17, 4, 15}, {17, 1, 3, 3}, {2, 17, 4, 15}, {{"padding", {1}}, {"groups", 17}}},
      {{1, 16, 5, 23},
       {16, 1, 2, 3},
       {1, 16, 3, 11},
       {{"stride", {2}}, {"padding", {1}}, {"dilation", {2}}, {"groups", 16}}},
      {{1, 3, 5, 5}, {6, 1, 3, 3}, {1, 6, 3, 3}, {{"groups", 3}}},
      {{1, 2, 2, 3}, {2, 2, 2, 2}, {1, 2, 7, 8}, {{"padding", {3}}}},
      {{0, 16, 8, 8}, {4, 16, 3, 3}, {0, 4, 6, 6}},
      {{1, 13, 21, 20}, {70, 13, 3, 3}, {1, 70, 21, 20}, {{"padding", {1}}}},
      {{1, 40, 5, 5}, {72, 40, 3, 3}, {1, 72, 3, 3}, {{"stride", {2}}, {"padding", {1}}}},
      {{3, 33, 14, 14}, {33, 1, 3, 3}, {3, 33, 14, 14}, {{"padding", {1}}, {"groups", 33}}},
      {{2, 36, 7, 9}, {36, 4, 3, 3}, {2, 36, 7, 9}, {{"padding", {1}}, {"groups", 9}}},
      {{1, 18, 5, 5},
       {32, 9, 3, 3},
       {1, 32, 3, 3},
       {{"stride", {2}}, {"padding", {1}}, {"groups", 2}}},
      {{1, 6, 3, 4}, {74, 3, 1, 1}, {1, 74, 3, 4}, {{"groups", 2}}},
  };
}

Attributes with(Attributes attributes, Attribute another) {
  attributes.push_back(std::move(another));
  return attributes;
}

const Input conv_image{{1, 4, 5, 5}};
const Input conv_filters{{6, 4, 3, 3}};
const Input conv_result{{1, 6, 3, 3}};

Row conv_row() {
  Row row{"conv",
          {{{conv_image, conv_filters}}},
          {{{{{1, 3, 5, 5}}, conv_filters}, {}, "needs 4 input channels"},
           {{{{4, 5}}, conv_filters}, {}, "rank"},
           {{conv_image, conv_filters, {{4}}}, {}, "bias"},
           {{conv_image, conv_filters, absent(), conv_image}, {}, "residual"},
           {{conv_image, conv_filters}, {{"stride", {0}}}, "stride"},
           {{conv_image, conv_filters}, {{"padding", {1, 1, 1}}}, "padding"},
           {{conv_image, conv_filters}, {{"groups", 0}}, "groups"},
           {{conv_image, conv_filters}, {{"dilation", {3}}}, ""}}};
  for (const Layer& layer : layers()) {
    const std::vector<Input> inputs{{layer.x}, {layer.weight}, {{layer.y[1]}}};
    row.cases.push_back({inputs, layer.attributes});
    row.cases.push_back({inputs, with(layer.attributes, {"activation", "relu"})});
    row.cases.back().inputs.push_back({layer.y});
  }
  return row;
}

Row deconv_row() {
  Row row{"deconv",
          {{{conv_result, conv_filters, absent(), conv_image}, {{"activation", "relu"}}},
           // Only the dilation allows this output padding.
           {{conv_result, conv_filters},
            {{"dilation", {3}}, {"padding", {1, 3}}, {"output_padding", {2}}},
            false}},
          {{{conv_image, conv_filters}, {}, "needs 6 input channels"},
           {{conv_result, conv_filters, {{6}}}, {}, "bias"},
           {{conv_result, conv_filters}, {{"output_padding", {1}}}, "output_padding"},
           {{conv_result, conv_filters}, {{"padding", {3}}}, "leaves nothing"},
           {{conv_result, conv_filters}, {{"groups", 4}}, "does not divide"}}};
  for (const Layer& layer : layers()) {
    row.cases.push_back({{{layer.y}, {layer.weight}, {{layer.x[1]}}},
                         with(layer.attributes, {"output_padding", layer.output_padding})});
  }
  return row;
}

const AddRows conv_rows_added([] {
  Row data{"conv_backward_data",
           {},
           {{{conv_image, conv_filters}, {{"x_shape", conv_image.shape}}, "dy"}}};
  Row weights{"conv_backward_weights",
              {},
              {{{conv_image, conv_image}, {{"weight_shape", conv_filters.shape}}, "dy"}}};
  for (const Layer& layer : layers()) {
    data.cases.push_back(
        {{{layer.y}, {layer.weight}}, with(layer.attributes, {"x_shape", layer.x})});
    weights.cases.push_back(
        {{{layer.y}, {layer.x}}, with(layer.attributes, {"weight_shape", layer.weight})});
  }
  return std::vector<Row>{conv_row(), deconv_row(), data, weights};
});

}  // namespace
}  // namespace tenon::testing
