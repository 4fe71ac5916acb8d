#include "compile/constant.hpp"

#include <algorithm>
#include <atomic>

#include "core/copy.hpp"
#include "core/traced_value.hpp"
#include "runtime/dispatch/recording.hpp"
#include "runtime/dispatch/signature.hpp"
#include "runtime/observe/observers.hpp"
#include "tenon/autograd.hpp"

namespace tenon {
namespace {

/// Folding is no call of the user's: nothing traces, records or reports it. Native kernels do it,
/// since code generated for one use would only delay the first result.
struct Folding {
  TracerScope untraced{nullptr};
  NoGrad no_grad;
  Unobserved unobserved;
  Scope settings{{.backend = Backend::native,
                  .check = false,
                  .strict = false,
                  .log = Log::warnings,
                  .winograd = false,
                  .precision = Precision::f32}};
};

class LazyArray final : public TracedValue {
 public:
  explicit LazyArray(ConstantPointer recipe) : constant(std::move(recipe)) {}

  const NDArray& materialize() override {
    if (ready_) return array_;
    const ObjectLock lock(mutex_);
    if (ready_) return array_;
    const Folding folding;
    const NDArray evaluated = constant->evaluate();
    const Elements elements = elements_of(evaluated.contiguous());
    array_ = adopt({evaluated.shape(), evaluated.dtype()},
                   Buffer(elements.buffer, static_cast<std::byte*>(elements.data)));
    ready_ = true;
    return array_;
  }

  const ConstantPointer constant;

 private:
  NDArray array_;
  std::atomic<bool> ready_ = false;
  ObjectMutex mutex_;
};

}  // namespace

Constant::Constant(const NDArray& array) : desc_(array.shape(), array.dtype()) {
  const Elements elements = elements_of(array);
  if (array.size() <= small_constant) {
    array_ = allocate(desc_);
    copy_elements(elements.desc, elements.data, desc_, elements_of(array_).data);
    return;
  }
  array_ = array.detach();
  version_ = storage_of(array).version();
  // Any other layout than the view's own may not last.
  if (elements.desc.has_layout({inside(array).view.strides})) desc_ = elements.desc;
}

Constant::Constant(const Desc& desc, Source source) : desc_(desc), source_(std::move(source)) {}

Constant::Constant(const Desc& desc, OpPointer op, std::vector<ConstantPointer> inputs,
                   size_t output)
    : desc_(desc.shape, desc.dtype),
      op_(std::move(op)),
      inputs_(std::move(inputs)),
      output_(output) {
  for (const ConstantPointer& input : inputs_)
    depth_ = std::max(depth_, input ? input->depth_ + 1 : 0);
  if (!op_->is_view()) return;
  const Desc& base = inputs_[0]->desc();
  if (const std::optional<View> view = op_->view({base.shape, base.layout.strides})) {
    desc_.layout.strides = view->strides;
  }
}

NDArray Constant::compute(Memo& memo) const {
  if (array_.defined()) return array_;
  if (!op_) return source_.load();
  Arrays arrays;
  for (const ConstantPointer& input : inputs_)
    arrays.push_back(input ? input->evaluate(memo) : NDArray());
  return dispatch(*op_, arrays)[output_];
}

NDArray Constant::evaluate(Memo& memo) const {
  if (const auto known = memo.find(this); known != memo.end()) return known->second;
  NDArray array = compute(memo);
  if (!array.has_layout(desc_.layout)) array = array.copy();
  return memo[this] = array;
}

NDArray Constant::evaluate() const {
  const Folding folding;
  Memo memo;
  return evaluate(memo);
}

Buffer Constant::plain() {
  const ObjectLock lock(mutex_);
  const auto entry = forms_.find({});
  if (Buffer known = entry == forms_.end() ? nullptr : entry->second.lock()) return known;
  const auto kept = std::make_shared<const Elements>(elements_of(evaluate()));
  Buffer buffer(kept, static_cast<std::byte*>(kept->data));
  forms_[{}] = buffer;
  return buffer;
}

Buffer Constant::form(const Form& key, const std::function<Buffer(const void*)>& convert) {
  const ObjectLock lock(mutex_);
  std::weak_ptr<std::byte>& remembered = forms_[key];
  if (Buffer known = remembered.lock()) return known;
  Buffer converted = convert(plain().get());
  remembered = converted;
  return converted;
}

bool Constant::answer(const std::string& question, FunctionRef<bool()> test) {
  const ObjectLock lock(mutex_);
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;
  return answers_[question] = test();
}

void Constant::sign(Signature& signature) const {
  signature.add(desc_);
  signature.add(op_ ? 0 : array_.defined() ? 1 : 2);
  if (op_) {
    op_->sign(signature);
    signature.add(static_cast<int64_t>(output_));
    for (const ConstantPointer& input : inputs_)
      signature.add(reinterpret_cast<intptr_t>(input.get()));
  } else if (!array_.defined()) {
    signature.add(reinterpret_cast<intptr_t>(source_.address));
  } else if (array_.size() <= small_constant) {
    signature.add(
        std::string_view(static_cast<const char*>(elements_of(array_).data), desc_.span_bytes()));
  } else {
    signature.add(reinterpret_cast<intptr_t>(&storage_of(array_)));
    signature.add(static_cast<int64_t>(version_));
    signature.add(inside(array_).view.strides);
    signature.add(inside(array_).view.offset);
  }
}

Constant::Table& Constant::table() {
  // It is never destroyed, since constants may outlive it at exit.
  static auto& table = *new Table;
  return table;
}

Constant::~Constant() {
  if (!entry_) return;
  const Lock lock(Guarded::constants);
  table().erase(*entry_);
}

ConstantPointer intern(ConstantPointer constant) {
  Signature signature;
  constant->sign(signature);
  std::vector<int64_t> key(signature.words().begin(), signature.words().end());
  const Lock lock(Guarded::constants);
  if (constant->entry_) return constant;
  // One that another thread is destroying still has its entry.
  for (auto [entry, end] = Constant::table().equal_range(key); entry != end; ++entry) {
    if (ConstantPointer known = entry->second.lock()) return known;
  }
  constant->entry_ = Constant::table().emplace(std::move(key), constant);
  return constant;
}

Arrays fold_call(const Op& op, const Arrays& inputs) {
  const Folding folding;
  return dispatch(op, inputs);
}

NDArray lazy_array(ConstantPointer constant) {
  const Desc desc = constant->desc();
  const NDArray array =
      make_placeholder(desc.shape, desc.dtype, std::make_shared<LazyArray>(std::move(constant)));
  inside(array).read_only_reason = "it is a constant";
  return array;
}

ConstantPointer constant_behind(const NDArray& array) {
  const auto* lazy = dynamic_cast<const LazyArray*>(inside(array).traced.get());
  return lazy != nullptr ? lazy->constant : nullptr;
}

}  // namespace tenon
