#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "core/buffer.hpp"
#include "core/form.hpp"
#include "core/function_ref.hpp"
#include "core/locks.hpp"
#include "runtime/operator/op.hpp"

namespace tenon {

class Constant;
class Signature;
using ConstantPointer = std::shared_ptr<Constant>;

/// Constants of at most this many elements are computed at once, and told apart by their values.
inline constexpr int64_t small_constant = 64;

/// A value that is known before a program runs, held as the recipe that makes it.
///
/// Folded weights are thus computed only on their way into a kernel's form, and only that form
/// takes memory. A later shape that needs another form follows the recipe again.
class Constant {
 public:
  /// Elements that lie outside any array.
  struct Source {
    const void* address = nullptr;
    std::function<NDArray()> load;
  };

  explicit Constant(const NDArray& array);
  Constant(const Desc& desc, Source source);
  Constant(const Desc& desc, OpPointer op, std::vector<ConstantPointer> inputs, size_t output);
  ~Constant();

  /// With the layout that `evaluate` gives.
  const Desc& desc() const { return desc_; }
  /// The calls on the longest path of the recipe.
  int depth() const { return depth_; }

  /// The last call of the recipe, or null, and its inputs, which are null where left out.
  const Op* op() const { return op_.get(); }
  const std::vector<ConstantPointer>& inputs() const { return inputs_; }

  NDArray evaluate() const;

  /// The elements as `desc` describes them, shared among the programs that hold them.
  Buffer plain();
  /// What `convert` makes of them, shared likewise in the given form.
  Buffer form(const Form& key, const std::function<Buffer(const void*)>& convert);
  /// What `test` says, which is asked once for each `question` about this constant.
  bool answer(const std::string& question, FunctionRef<bool()> test);

  /// Equal for constants that are sure to be equal, while both live.
  void sign(Signature& signature) const;

 private:
  using Memo = std::unordered_map<const Constant*, NDArray>;
  using Table = std::multimap<std::vector<int64_t>, std::weak_ptr<Constant>>;

  friend ConstantPointer intern(ConstantPointer constant);
  static Table& table();
  NDArray evaluate(Memo& memo) const;
  NDArray compute(Memo& memo) const;

  Desc desc_;
  NDArray array_;
  uint64_t version_ = 0;
  Source source_;
  OpPointer op_;
  std::vector<ConstantPointer> inputs_;
  size_t output_ = 0;
  int depth_ = 0;
  std::optional<Table::iterator> entry_;
  ObjectMutex mutex_;  ///< For the next two. The functions of a model share its weights.
  std::map<Form, std::weak_ptr<std::byte>> forms_;
  std::map<std::string, bool> answers_;
};

/// Makes equal recipes one Constant, so that programs share their weights, also those of different
/// functions.
ConstantPointer intern(ConstantPointer constant);

/// Calls an operator as folding does: at once, in f32, and unseen.
Arrays fold_call(const Op& op, const Arrays& inputs);

/// An array that evaluates `constant` if someone reads it.
NDArray lazy_array(ConstantPointer constant);

/// The constant behind such an array; null for any other.
ConstantPointer constant_behind(const NDArray& array);

}  // namespace tenon
