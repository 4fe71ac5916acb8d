#include "core/storage.hpp"

#include <algorithm>

#include "core/copy.hpp"
#include "core/locks.hpp"
#include "core/parallel.hpp"
#include "core/settings.hpp"

namespace tenon {
namespace {

/// Bounds the memory of a weight that meets many kernels, each with a format of its own.
constexpr size_t most_formats_per_view = 4;

/// The same for a weight that is sliced in many ways: the views whose copies are kept cover the
/// storage at most this many times. Any storage has some room, and any copy takes some.
constexpr int64_t most_coverings = 8;
constexpr int64_t least_room = int64_t{1} << 18;
constexpr int64_t least_copy = 256;
constexpr size_t most_answers = 1024;

constinit std::atomic<uint64_t> changes_to_watched = 0;

/// Whether the view walks consecutive elements. Every call asks this, so it builds no Layout.
bool is_in_order(const View& view) {
  int64_t expected = 1;
  for (size_t axis = view.shape.size(); axis-- > 0; expected *= view.shape[axis]) {
    if (view.shape[axis] > 1 && view.strides[axis] != expected) return false;
  }
  return true;
}

}  // namespace

Storage::Storage(const Desc& desc, Buffer buffer)
    : desc_(desc), buffer_(std::move(buffer)), row_major_(desc.is_row_major()) {}

std::optional<Elements> Storage::try_locate(const View& view) const {
  const auto at = [&](const Layout& layout, int64_t offset) {
    return Elements{
        {view.shape, desc_.dtype, layout}, buffer_.get() + offset * size_of(desc_.dtype), buffer_};
  };
  if (row_major_) return at({view.strides}, view.offset);
  if (view.shape == desc_.shape && is_in_order(view)) {
    return at(desc_.layout, 0);
  }
  if (desc_.layout.is_blocked()) return std::nullopt;
  const std::optional<View> physical = view.restrided(desc_.shape, desc_.layout.strides);
  if (!physical) return std::nullopt;
  return at({physical->strides}, physical->offset);
}

Elements Storage::locate(const View& view) {
  if (!row_major_) {
    const Lock lock(Guarded::storage, this);
    if (std::optional<Elements> elements = try_locate(view)) return std::move(*elements);
  }
  pin();
  return {{view.shape, desc_.dtype, {view.strides}},
          buffer_.get() + view.offset * size_of(desc_.dtype),
          buffer_};
}

void Storage::pin() {
  if (row_major_) return;
  const ThreadGuard threads(active_settings().threads);
  const Lock lock(Guarded::storage, this);
  if (row_major_) return;
  const Desc plain(desc_.shape, desc_.dtype);
  Buffer converted = allocate_buffer(plain.span_bytes());
  copy_elements(desc_, buffer_.get(), plain, converted.get());
  desc_.layout = plain.layout;
  buffer_ = std::move(converted);
  row_major_ = true;
}

void Storage::set_shared() {
  shared_ = true;
  row_major_ = false;
}

void Storage::touch() {
  const Lock lock(Guarded::storage, this);
  last_write_ = version_.fetch_add(1, std::memory_order_relaxed) + 1;
  is_remembered_.store(false, std::memory_order_relaxed);
  fingerprint_.reset();
  forget_derived();
  note_change();
}

void Storage::count_leaf() {
  leaves_.fetch_add(1, std::memory_order_relaxed);
  note_change();
}

void Storage::note_change() const {
  if (is_watched_) ++changes_to_watched;
}

uint64_t Storage::watched_changes() { return changes_to_watched; }

size_t Storage::hash() const {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(buffer_.get()), desc_.span_bytes()});
}

void Storage::lend() {
  const Lock lock(Guarded::storage, this);
  if (is_remembered_.exchange(false)) {
    const size_t now = hash();
    if (!fingerprint_ || fingerprint_->hash != now) fingerprint_ = {now, version()};
  }
  version_.fetch_add(1, std::memory_order_relaxed);
  exposed_ = was_exposed_ = true;
  forget_derived();
  note_change();
}

uint64_t Storage::remembered_version() {
  is_remembered_.store(true, std::memory_order_relaxed);
  return version();
}

bool Storage::is_written_since(uint64_t version) const {
  const Lock lock(Guarded::storage, this);
  return last_write_ > version;
}

bool Storage::is_unchanged_since(uint64_t version) const {
  if (version == this->version()) return true;
  const Lock lock(Guarded::storage, this);
  return fingerprint_ && fingerprint_->since <= version && fingerprint_->hash == hash();
}

void Storage::set_exposed(bool exposed) {
  const Lock lock(Guarded::storage, this);
  if (exposed_.exchange(exposed) != exposed) note_change();
  if (!exposed) return;
  was_exposed_ = true;
  forget_derived();
}

void Storage::forget_derived() {
  packed_.clear();
  answers_.clear();
}

std::shared_ptr<void> Storage::find_copy(const View& view, const Form& form) const {
  const Lock lock(Guarded::storage, this);
  for (const Packed& packed : packed_) {
    if (packed.view == view && packed.form == form) return packed.copy;
  }
  return nullptr;
}

void Storage::remember_copy(Packed copy) {
  const Lock lock(Guarded::storage, this);
  if (exposed_) return;
  size_t others = 0;
  int64_t room = least_room + most_coverings * desc_.size();
  for (size_t i = packed_.size(); i-- > 0;) {
    const Packed& old = packed_[i];
    room -= std::max(old.view.shape.product(), least_copy);
    if (old.view == copy.view ? old.form == copy.form || ++others == most_formats_per_view
                              : room < 0)
      packed_.erase(packed_.begin() + static_cast<ptrdiff_t>(i));
  }
  packed_.push_back(std::move(copy));
}

Buffer Storage::find_packed(const View& view, const Form& form) const {
  return std::static_pointer_cast<std::byte>(find_copy(view, form));
}

void Storage::remember_packed(const View& view, const Form& form, Buffer copy) {
  remember_copy({view, form, std::move(copy)});
}

std::shared_ptr<NDArray> Storage::find_cast(const View& view) const {
  return std::static_pointer_cast<NDArray>(find_copy(view, {}));
}

void Storage::remember_cast(const View& view, std::shared_ptr<NDArray> cast) {
  remember_copy({view, {}, std::move(cast)});
}

std::optional<bool> Storage::find_answer(const View& view, uint8_t question) const {
  const Lock lock(Guarded::storage, this);
  for (const Answer& known : answers_) {
    if (known.question == question && known.view == view) return known.answer;
  }
  return std::nullopt;
}

void Storage::remember_answer(const View& view, uint8_t question, bool answer) {
  const Lock lock(Guarded::storage, this);
  if (exposed_) return;
  if (answers_.size() == most_answers) answers_.erase(answers_.begin());
  answers_.push_back({view, question, answer});
}

}  // namespace tenon
