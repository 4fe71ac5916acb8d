// The ONNX importer. Most of it works when a model first runs, so each that loads is also run.

#include "fuzz/targets/onnx_mutator.hpp"
#include "onnx/models.hpp"
#include "tenon/creation.hpp"
#include "tenon/observe.hpp"
#include "tenon/random.hpp"

namespace tenon::fuzz {
namespace {

constexpr const char* models[] = {
    R"(layers (float[N, 2, 6, 6] x) => (float[N, 3] y)
       <float[2, 1, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {1, 2},
        float[3, 2] v = {1, 2, 3, 4, 5, 6}> {
      c = Conv<group = 2, strides = [1, 2], pads = [1, 1, 0, 0], dilations = [2, 1]>(x, w, b)
      n = BatchNormalization(c, b, b, b, b)
      r = Relu(n)
      d = ConvTranspose<group = 2, strides = [2, 2]>(r, w)
      p = MaxPool<kernel_shape = [2, 3], ceil_mode = 1>(d)
      g = GlobalAveragePool(p)
      f = Flatten(g)
      l = Gemm<transB = 1>(f, v)
      y = Softmax(l)
    })",
    R"(shapes (float[2, 3, 4] x) => (float[] y)
       <int64[2] to = {-1, 6}, int64[1] one = {1}, int64[1] far = {5}, int64[4] pads = {1, 0, 0, 2},
        int64[2] picks = {0, -1}, float[2] scales = {1, 1.5}> {
      r = Reshape(x, to)
      s = Slice(r, one, far, one)
      p = Pad<mode = "reflect">(s, pads)
      g = Gather<axis = 1>(p, picks)
      t = Transpose<perm = [1, 0]>(g)
      z = Resize<mode = "linear">(t, , scales)
      a, b = Split<axis = 0, num_outputs = 2>(z)
      c = Concat<axis = 1>(a, b)
      y, i = TopK(c, one)
    })",
    R"(control (float[3] x, bool go) => (float[3] y, float[] all) <int64 times = {3}> {
      sum, all = Loop(times, , x) <body = body (int64 i, bool on, float[3] a) =>
                                         (bool next, float[3] b, float[3] kept) {
        next = Identity(on)
        b = Add(a, x)
        kept = Neg(b)
      }>
      y = If(go) <then_branch = yes () => (float[3] e) { e = Exp(sum) },
                  else_branch = no () => (float[3] t) { t = Tanh(sum) }>
    })",
    R"(calls (float[2, 4] x) => (float[2, 4] y, int64[2, K] at)
       <float scale = {0.1}, uint8 zero = {3}, float[4] gain = {1, 2, 3, 4}> {
      q = QuantizeLinear(x, scale, zero)
      d = DequantizeLinear(q, scale, zero)
      n = LayerNormalization(d, gain)
      y = local.Twice<slope = 0.2>(n)
      at = NonZero(y)
    }
    <domain: "local", opset_import: ["": 21]>
    Twice <slope> (a) => (c) {
      b = LeakyRelu<alpha: float = @slope>(a)
      c = Add(b, b)
    })"};

std::vector<std::string> onnx_seeds() {
  std::vector<std::string> files;
  for (const char* model : models) files.push_back(testing::model_file(model));
  return files;
}

/// Ends a run that is valid but long. It is no Error, so that nothing takes it for a refusal.
struct TooMuchWork : std::exception {};

constexpr int64_t most_elements = 1 << 16;
constexpr int most_calls = 500;

NamedArrays inputs_for(const Model& model) {
  NamedArrays inputs;
  for (const ValueInfo& input : model.inputs()) {
    Shape shape;
    for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(2))) {
      shape.push_back(axis.size < 0 ? 2 : axis.size);
    }
    if (shape.product() > most_elements) throw TooMuchWork();
    const NDArray values = randint(shape, 0, 2, inputs.size());
    inputs[input.name] = values.astype(input.dtype.value_or(DType::f32));
  }
  return inputs;
}

NamedArrays run(std::string_view bytes, bool compile) {
  int calls = 0;
  const Monitor budget([&](const CallReport& call, const NamedArrays&, const NamedArrays&) {
    if (++calls > most_calls || call.elements > most_elements) throw TooMuchWork();
  });
  const Model model = load_onnx(std::as_bytes(std::span(bytes)), {.compile = compile});
  return model.run(inputs_for(model));
}

/// Describing a model reads no weights, so no size in the file may make it run out of memory.
void inspect(std::string_view bytes) {
  try {
    inspect_onnx(std::as_bytes(std::span(bytes)));
  } catch (const OutOfMemory& error) {
    demand(false, error.what());
  }
}

bool accepts_onnx(std::string_view bytes) {
  try {
    inspect(bytes);
    // Node by node first, where the budget ends the work before all of it is planned.
    const NamedArrays eager = run(bytes, false);
    for (const auto& [name, array] : run(bytes, true)) {
      demand(array.shape() == eager[name].shape() && array.dtype() == eager[name].dtype(),
             "compiling changed the shape or the dtype of " + name);
    }
    return true;
  } catch (const Error&) {
    return false;
  } catch (const TooMuchWork&) {
    return false;
  }
}

const AddTarget onnx_target("onnx", {onnx_seeds, accepts_onnx, change_model});

}  // namespace
}  // namespace tenon::fuzz
