#pragma once

#include "core/function_ref.hpp"
#include "tenon/random.hpp"

namespace tenon {

struct detail::GeneratorAccess {
  /// It expires with the generator.
  static std::weak_ptr<Generator*> identity(Generator& generator) {
    if (!generator.identity_) generator.identity_ = std::make_shared<Generator*>(&generator);
    return generator.identity_;
  }
};

/// Sees this thread's draws for as long as it lives, which is while a function is traced.
class DrawTracer {
 public:
  DrawTracer(const DrawTracer&) = delete;
  DrawTracer& operator=(const DrawTracer&) = delete;

  /// Comes before a draw whose bits are read.
  virtual void note_draw(Generator& generator) = 0;
  /// These two take a draw and give a placeholder, if each run is to draw anew from the generator.
  /// Else they give an undefined array.
  virtual NDArray trace_key(Generator& generator, bool is_always_anew) = 0;
  virtual NDArray trace_numbers(Generator& generator, bool are_normal, const Shape& shape,
                                DType dtype) = 0;

 protected:
  DrawTracer();
  ~DrawTracer();

 private:
  DrawTracer* previous_;
};

/// What `call` makes of the next draw's key. If it throws, no draw is taken.
NDArray with_draw(Generator& generator, FunctionRef<NDArray(const NDArray& key)> call);

}  // namespace tenon
