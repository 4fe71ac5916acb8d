#pragma once

#include "tenon/onnx.hpp"

// How far a lowered model is from its f32 original, over any number of samples.

namespace tenon::cli {

/// The sums from which the distance between two lists of numbers follows.
struct Distance {
  /// For floating arrays of one shape.
  static Distance between(const NDArray& actual, const NDArray& expected);

  Distance& operator+=(const Distance& other);
  /// The norm of the difference over that of the expected values. NaN makes it infinite.
  double error() const;
  double cosine() const;

  double actual_squares = 0;
  double expected_squares = 0;
  double difference_squares = 0;
};

/// One step of the lowered model.
struct LayerAccuracy {
  /// The error that it adds to the largest among its inputs. Independent errors add in squares.
  double added_error() const;

  std::string name;  ///< That of the original's nodes which it computes.
  std::string op;
  std::string dtype;
  Distance distance;
  double input_error = 0;
};

class AccuracyComparison {
 public:
  /// The original must run node by node.
  AccuracyComparison(Model original, Model lowered);

  void add(const NamedArrays& sample);

  /// In the order in which they run. Steps that match no value of the original are left out.
  std::vector<LayerAccuracy> layers() const;
  /// Of the outputs, in the original's order.
  const std::vector<Distance>& outputs() const { return outputs_; }

 private:
  /// The last call of one of the original's nodes.
  struct Node {
    std::string name;
    std::string op;
    NDArray value;  ///< In the latest sample.
    std::vector<size_t> sources;
    std::optional<LayerAccuracy> measured;
  };

  NamedArrays run_original(const NamedArrays& sample);
  void compare_step(const std::string& name, const std::string& op, const NDArray& value);

  Model original_;
  Model lowered_;
  std::vector<Node> nodes_;
  std::map<std::string, size_t> positions_;
  /// What the steps of the present sample gave, by node.
  std::map<size_t, LayerAccuracy> latest_;
  std::vector<Distance> outputs_;
};

}  // namespace tenon::cli
