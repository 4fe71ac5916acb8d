#include <algorithm>
#include <cctype>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/native/int8/layer.hpp"
#include "backends/native/matmul/gemm.hpp"
#include "backends/native/team/tasks.hpp"
#include "runtime/dispatch/cpu.hpp"
#include "runtime/dispatch/registry.hpp"

namespace tenon::native {
namespace {

/// Which image of x and which matrices of the weight give one image of y.
struct Pairing {
  int64_t image;
  int64_t first_matrix;
};

/// For comparing ways to split one layer: the time of a thread that has these fractions of it.
double share_cost(const Int8Layer& layer, int64_t images, double of_rows, double of_panels) {
  const double rows = images * layer.source.rows() * of_rows;
  const double weight_bytes = layer.panels.offset(layer.groups, 0) * of_panels;
  if (layer.winograd) {
    const double vectors = weight_bytes / (quad * layer.panels.lanes);
    return std::max<double>(rows, Int8Winograd::least_tiles) * vectors +
           rows * layer.winograd->transform_cost(layer.panels.lanes);
  }
  // In the time of one byte from another cache, a core does about this many multiply-adds.
  constexpr double per_byte = 8;
  return (rows / per_byte + 1) * weight_bytes + images * layer.source.image_bytes() * of_rows;
}

/// Orders the tasks so that threads share blocks of rows, or panels, or both.
struct Schedule {
  Schedule(const Int8Layer& layer, int64_t images, int threads) {
    const int64_t rows = layer.source.rows();
    // For a few rows, one panel is too little work to pay for a task.
    constexpr int64_t least_task_bytes = 32 << 10;
    all_panels = layer.groups * layer.panels.per_matrix();
    if (rows <= 4 && !layer.winograd) {
      bundle = std::clamp<int64_t>(least_task_bytes / layer.panels.bytes_of(layer.panels.width), 1,
                                   std::max<int64_t>(all_panels / (4 * threads), 1));
    }
    panels = ceil_div(all_panels, bundle);
    double best = HUGE_VAL;
    for (int parts = 1; parts <= threads; ++parts) {
      if (threads % parts != 0) continue;
      const double of_rows = 1.0 * ceil_div(images * rows, threads / parts) / (images * rows);
      const double of_panels = 1.0 * ceil_div(panels, parts) / panels;
      const double cost = share_cost(layer, images, of_rows, of_panels);
      if (cost >= best) continue;
      best = cost;
      panel_parts = parts;
    }
    const int block_parts = threads / panel_parts;
    // A block of x shares the second-level cache with two panels.
    const int64_t fitting = cpu().cache_share(25.0 / 32) * rows / layer.source.image_bytes();
    const int64_t even = block_parts / std::gcd<int64_t>(images, block_parts);
    const int64_t most_rows =
        layer.winograd ? Int8Winograd::block_tiles : std::clamp<int64_t>(fitting, 48, 512);
    blocks_per_image = ceil_div(rows, most_rows);
    blocks_per_image = std::min(round_up(blocks_per_image, even), rows);
    blocks = images * blocks_per_image;

    // Tasks of some microseconds let a thread that is ahead help the others.
    constexpr int64_t task_multiply_adds = int64_t{1} << 21;
    const int64_t block_rows = rows / blocks_per_image;
    const int64_t wanted =
        block_rows * layer.panels.bytes_of(layer.panels.width) / task_multiply_adds;
    if (threads > 1 && !layer.winograd)
      slices = static_cast<int>(std::max<int64_t>(std::min(wanted, block_rows / 12), 1));
  }

  int64_t task_count() const { return blocks * panels * slices; }

  Int8Task task(int64_t index) const {
    const int64_t pair = index / slices;
    Share own = share_of(panels, 0, panel_parts);
    for (int part = 1; pair >= own.end * blocks; ++part) own = share_of(panels, part, panel_parts);
    const int64_t within = pair - own.begin * blocks;
    const int64_t first = (own.begin + within % length(own)) * bundle;
    return {within / length(own), first, static_cast<int>(index % slices), slices,
            std::min(bundle, all_panels - first)};
  }

  int64_t all_panels;
  int64_t bundle = 1;
  int64_t panels;  ///< Counted in bundles.
  int64_t blocks;
  int64_t blocks_per_image;
  int panel_parts = 1;
  int slices = 1;
};

Int8Layer describe_layer(const ConvGeometry& geometry, const Activation& activation,
                         const Call& call) {
  const Descs& in = call.inputs;
  const Int8Loops loops = int8_loops();
  const bool is_depthwise = geometry.groups > 1 && geometry.groups == geometry.in_channels &&
                            geometry.groups == geometry.out_channels;
  const int64_t groups = is_depthwise ? 1 : geometry.groups;
  Source source(geometry, in[slot::x].dtype, is_depthwise);
  const bool is_ordered = loops.ordered_width > 0 && !is_depthwise && is_byte(in[slot::x].dtype);
  const Panels panels{in[slot::weight].size() / (geometry.out_channels / groups * geometry.terms()),
                      geometry.out_channels / groups,
                      std::ssize(source.segments),
                      source.segment_terms,
                      loops.lanes,
                      is_ordered ? loops.ordered_width : loops.panel_width,
                      is_ordered};
  Int8Layer layer{std::move(source),
                  panels,
                  groups,
                  geometry.in_channels / geometry.groups,
                  is_depthwise,
                  byte_dots(),
                  in[slot::x].dtype,
                  in[slot::weight].dtype,
                  in[slot::residual].dtype,
                  quantized_dtype(in[slot::inner_zero_point]),
                  call.outputs[0].dtype,
                  in[slot::weight_scale].size() > 1,
                  in[slot::weight_zero_point].size() > 1,
                  activation};
  if (!Int8Winograd::fits(geometry, call)) return layer;
  const Int8Winograd winograd(geometry);
  // The tuner's first variant is the way that the estimate rejects.
  if (winograd.is_faster(panels, layer.dots) == (call.variant == 1)) return layer;
  layer.source = Source(winograd.tiled(geometry), layer.x_dtype, true);
  layer.panels = winograd.panels(geometry.out_channels, loops.lanes, loops.panel_width);
  layer.winograd = winograd;
  return layer;
}

const char* name_of(const Int8Layer& layer) {
  if (layer.is_depthwise) return "int8_depthwise";
  if (layer.winograd) return "int8_winograd";
  if (!is_byte(layer.x_dtype)) return "int8_weights";
  if (layer.panels.is_ordered) return "int8_bounded";
  constexpr std::array by_dots = {"int8_widening", "int8_vnni", "int8_i8mm", "int8_dotprod"};
  return by_dots[static_cast<size_t>(layer.dots)];
}

/// What Winograd needs for a block of this many tiles.
int64_t work_bytes(const Int8Layer& layer, int64_t tiles) {
  if (!layer.winograd) return 0;
  const int64_t width = layer.panels.width;
  return Int8Winograd::points *
             (layer.winograd->window_bytes(tiles) + Int8Winograd::product_bytes(tiles, width)) +
         layer.winograd->sum_bytes(tiles, width);
}

/// A kernel on row-major arrays. Without `pairings`, every image meets the same weight.
Kernel layer_kernel(const ConvGeometry& geometry, const Activation& activation, const Call& call,
                    bool is_transposed = false, const std::vector<Pairing>& pairings = {}) {
  const Int8Layer layer = describe_layer(geometry, activation, call);
  // A multiply-add of bytes costs a quarter of one of floats.
  const int threads = threads_for(call, geometry.multiply_adds() / (layer.is_depthwise ? 1 : 4));
  const Schedule schedule(layer, geometry.batch, threads);
  const int64_t rows = layer.source.rows();
  const int64_t block_rows = ceil_div(rows, schedule.blocks_per_image);
  const double staging = layer.source.staging_bytes(block_rows);
  decline_unless(staging < 16.0 * layer.source.image_bytes() + (64 << 20),
                 "its padding would dwarf the input");
  const int64_t table_bytes = round_up(block_rows * (sizeof(int64_t) + sizeof(int32_t)), 64);
  const int64_t work_start = table_bytes + round_up(static_cast<int64_t>(staging), 64);
  const int64_t thread_bytes = work_start + round_up(work_bytes(layer, block_rows), 64);

  Kernel kernel = call.row_major_kernel(name_of(layer));
  kernel.inputs[slot::weight].is_weight = true;
  kernel.inputs[slot::weight].packing =
      layer.winograd ? layer.winograd->packing(layer.panels)
                     : layer.panels.packing(layer.weight_dtype, is_transposed);
  if (call.inputs[slot::residual] && layer.residual_dtype == layer.y_dtype)
    kernel.outputs[0].in_place = {slot::residual};
  kernel.scratch_bytes = threads * thread_bytes;
  kernel.held_bytes = layer.source.segments.size() * 8 + pairings.size() * sizeof(Pairing);
  kernel.run = [=, loops = int8_loops()](const Buffers& buffers) {
    const auto locate = [&](int64_t block, uint8_t* scratch) -> Int8Block {
      const int64_t per_image = schedule.blocks_per_image;
      const int64_t image = block / per_image;
      const Pairing pairing = pairings.empty() ? Pairing{image, 0} : pairings[image];
      const Share own = share_of(rows, block % per_image, per_image);
      auto* const offsets = reinterpret_cast<int64_t*>(scratch);
      const uint8_t* x = layer.source.locate(
          buffers.in<uint8_t>(slot::x) + pairing.image * layer.source.image_bytes(), own,
          {buffers, slot::x_scale, layer.x_dtype}, scratch + table_bytes, offsets);
      const Int8Block located{x,
                              offsets,
                              length(own),
                              image * rows + own.begin,
                              pairing.first_matrix,
                              reinterpret_cast<int32_t*>(offsets + block_rows),
                              scratch + work_start};
      if (layer.winograd) loops.transform(layer, located);
      return located;
    };
    Tasks tasks(schedule.task_count(), threads);
    parallel(threads, [&](int thread, int /*team*/) {
      Int8Block block{};
      int64_t located = -1;
      while (const std::optional<int64_t> index = tasks.next(thread)) {
        const Int8Task task = schedule.task(*index);
        if (std::exchange(located, task.block) != task.block)
          block = locate(located, static_cast<uint8_t*>(buffers.scratch) + thread * thread_bytes);
        (layer.winograd ? loops.run_winograd : loops.run)(layer, buffers, block, task);
      }
    });
  };
  return kernel;
}

ConvGeometry as_convolution(int64_t images, int64_t rows, int64_t terms, int64_t channels,
                            int64_t groups = 1) {
  return {{images, terms, rows}, {channels, terms / groups, 1}, {.groups = groups}};
}

Kernel prepare_conv(const QuantizedConv& op, const Call& call) {
  ConvGeometry geometry = op.geometry(call.inputs);
  if (geometry.window.kernel.product() == 1 && geometry.window.stride.product() == 1 &&
      !geometry.has_padding()) {
    geometry = as_convolution(1, geometry.batch * geometry.input.product(), geometry.in_channels,
                              geometry.out_channels, geometry.groups);
  }
  Kernel kernel = layer_kernel(geometry, op.activation, call);
  for (Desc* desc : {&kernel.inputs[slot::x].desc, &kernel.inputs[slot::weight].desc,
                     &kernel.inputs[slot::residual].desc, &kernel.outputs[0].desc}) {
    if (*desc) desc->layout = Layout::channels_last(desc->shape);
  }
  return kernel;
}

Kernel prepare_linear(const QuantizedLinear& op, const Call& call) {
  const Desc& weight = call.inputs[slot::weight];
  const int64_t terms = weight.shape[1];
  const bool is_transposed = weight.has_layout(Layout::ordered(weight.shape, {1, 0}));
  Kernel kernel =
      layer_kernel(as_convolution(1, call.inputs[0].size() / terms, terms, weight.shape[0]),
                   op.activation, call, is_transposed);
  if (is_transposed) kernel.inputs[slot::weight].desc = weight;
  return kernel;
}

Kernel prepare_matmul(const QuantizedMatmul& op, const Call& call) {
  const MatmulGeometry sizes = Matmul::geometry(call.inputs);
  const Dims x_strides = sizes.left({call.inputs[0].shape, DType::u8}).batch_strides;
  const Dims weight_strides = sizes.right({call.inputs[1].shape, DType::u8}).batch_strides;
  std::vector<Pairing> pairings;
  for_each_index(sizes.batch, [&](const Dims& index, int64_t /*position*/) {
    pairings.push_back({offset_of(index, x_strides) / (sizes.rows * sizes.terms),
                        offset_of(index, weight_strides) / (sizes.terms * sizes.columns)});
  });
  return layer_kernel(as_convolution(std::ssize(pairings), sizes.rows, sizes.terms, sizes.columns),
                      op.activation, call, true, pairings);
}

}  // namespace

void implement_quantized_layers(Registry& registry) {
  registry.implement(Backend::native, prepare_conv);
  registry.implement(Backend::native, prepare_linear);
  registry.implement(Backend::native, prepare_matmul);
}

}  // namespace tenon::native
