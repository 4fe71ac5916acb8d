// A user's program: runs an operator and a model, and catches an error from inside the library.

#include <cstdio>
#include <fstream>
#include <string>
#include <tenon/tenon.hpp>
#include <vector>

#ifdef WITH_MPI
#include <tenon/mpi.hpp>
#endif
#ifdef WITH_ONNX
#include <tenon/onnx.hpp>
#endif

namespace {

tenon::NDArray image() { return tenon::from_vector<float>({1, -2, 3, -4}, {1, 1, 2, 2}); }

bool convolves() {
  const tenon::NDArray weight = tenon::from_vector<float>({2}, {1, 1, 1, 1});
  const tenon::Scope scope({.backend = tenon::Backend::onednn});
  return tenon::conv(image(), weight).to_vector<float>() == std::vector<float>{2, -4, 6, -8};
}

bool multiplies_doubles() {
  const tenon::NDArray a = tenon::ones({100, 100}, tenon::DType::f64);
  return tenon::sum(tenon::matmul(a, a)).item<double>() == 1e6;
}

bool catches_errors() {
  try {
    tenon::conv(image(), tenon::randn({1, 3, 1, 1}, /*seed=*/1));
  } catch (const tenon::Error&) {
    return true;
  }
  return false;
}

#ifdef WITH_ONNX
// Protocol Buffers fields whose numbers are below 16 and whose values or lengths are below 128.
std::string number(int field, int value) { return {char(field << 3), char(value)}; }
std::string bytes(int field, const std::string& value) {
  return std::string{char(field << 3 | 2), char(value.size())} + value;
}

// The ONNX file of y = Relu(x) on 1x1x2x2 floats.
std::string relu_model() {
  std::string shape;
  for (const int size : {1, 1, 2, 2}) shape += bytes(1, number(1, size));
  const std::string type = bytes(2, bytes(1, number(1, 1) + bytes(2, shape)));
  const std::string node = bytes(1, "x") + bytes(2, "y") + bytes(4, "Relu");
  const std::string graph = bytes(1, node) + bytes(2, "relu") + bytes(11, bytes(1, "x") + type) +
                            bytes(12, bytes(1, "y") + type);
  return number(1, 8) + bytes(7, graph) + bytes(8, number(2, 17));
}

bool runs_a_model() {
  std::ofstream("relu.onnx", std::ios::binary) << relu_model();
  const tenon::NamedArrays outputs = tenon::load_onnx("relu.onnx").run({{"x", image()}});
  return outputs.at("y").to_vector<float>() == std::vector<float>{1, 0, 3, 0};
}
#endif

bool report(const char* what, bool passed) {
  std::printf("%s: %s\n", what, passed ? "ok" : "FAILED");
  return passed;
}

}  // namespace

int main() {
  bool passed = report("convolution", convolves());
  passed &= report("product", multiplies_doubles());
  passed &= report("errors", catches_errors());
#ifdef WITH_ONNX
  passed &= report("model", runs_a_model());
#endif
#ifdef WITH_MPI
  passed &= report("ranks", tenon::mpi::Group().size() == 1);
#endif
  return passed ? 0 : 1;
}
