#pragma once

#include "compile/graph.hpp"
#include "core/draws.hpp"

namespace tenon {

/// Makes the draws of a function that trains inputs of its graph. Those of any other are constants.
class TracedDraws final : public DrawTracer {
 public:
  explicit TracedDraws(Graph& graph) : graph_(graph) {}
  /// Gives the generators back their draws, unless `finish` has found them to be constants.
  ~TracedDraws();

  void note_draw(Generator& generator) override;
  NDArray trace_key(Generator& generator, bool is_always_anew) override;
  NDArray trace_numbers(Generator& generator, bool are_normal, const Shape& shape,
                        DType dtype) override;

  /// Once the function has returned, lists the generators that have outlived it. Says whether the
  /// graph has all their draws that it needs.
  bool finish();

 private:
  struct Stream {
    std::weak_ptr<Generator*> generator;
    Generator start;
    bool was_read = false;  ///< Some draw of it is a constant.
  };

  bool follows() const;
  size_t stream_of(Generator& generator);

  Graph& graph_;
  std::vector<Stream> streams_;
};

}  // namespace tenon
