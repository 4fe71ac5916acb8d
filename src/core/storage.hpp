#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "core/buffer.hpp"
#include "core/cut.hpp"
#include "core/desc.hpp"
#include "core/form.hpp"
#include "core/view.hpp"

namespace tenon {

class NDArray;

/// An array's elements as they lie now. They stay there for as long as `buffer` is held.
struct Elements {
  Desc desc;
  void* data = nullptr;
  Buffer buffer;
};

/// The elements behind an array and all its views.
///
/// Views pick from the storage as if it were row-major. Any other layout lasts until a view or a
/// pointer needs row-major order, and never returns, so row-major elements never move.
class Storage {
 public:
  Storage(const Desc& desc, Buffer buffer);

  int64_t size() const { return desc_.size(); }

  /// Where the elements of `view` lie, after converting the storage if its layout cannot say.
  Elements locate(const View& view);
  /// Converts to row-major order, for good.
  void pin();

  /// Says of a new storage that others may lie in its memory, as `core/growth.hpp` arranges. It
  /// then counts as one with another layout, and so leaves that memory when it turns row-major.
  void set_shared();
  bool is_shared() const { return shared_ && !row_major_; }
  /// Gives it memory of its own, as a write needs.
  void unshare() {
    if (shared_) pin();
  }

  /// Counts the writes, and the writable pointers handed out.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  /// Notes a write, which outdates the packed copies.
  void touch();

  /// Whether someone outside the library may write at any time.
  bool is_exposed() const { return exposed_.load(std::memory_order_relaxed); }
  void set_exposed(bool exposed);
  /// Whether it ever was exposed.
  bool was_exposed() const { return was_exposed_.load(std::memory_order_relaxed); }
  /// Exposes the row-major elements through a writable pointer, which may never be written.
  void lend();

  /// The version, for someone who will ask `is_unchanged_since` later.
  uint64_t remembered_version();
  /// Whether the library has written since that version.
  bool is_written_since(uint64_t version) const;
  /// Whether no one has, which after a `lend` takes a look at the elements.
  bool is_unchanged_since(uint64_t version) const;

  /// Counts the arrays over it that were told to require gradients.
  uint64_t leaves() const { return leaves_.load(std::memory_order_relaxed); }
  void count_leaf();

  /// Has later changes of its version, its exposure or its leaves count in `watched_changes`.
  void watch() { is_watched_ = true; }
  /// Counts over all storages. While it stands still, no one need look at those that it watches.
  static uint64_t watched_changes();

  /// What calls have written into it from behind a compiled function. Only a write changes it.
  Cut& written_cut() { return written_cut_; }

  // What is derived from a view is kept until the next write, unless the storage is exposed.

  /// The copy of `view` in this form; null if there is none.
  Buffer find_packed(const View& view, const Form& form) const;
  void remember_packed(const View& view, const Form& form, Buffer copy);
  /// The view cast to bf16, as an array that has packed copies of its own; null if there is none.
  std::shared_ptr<NDArray> find_cast(const View& view) const;
  void remember_cast(const View& view, std::shared_ptr<NDArray> cast);
  /// What a scan of the elements found, such as whether all are finite.
  std::optional<bool> find_answer(const View& view, uint8_t question) const;
  void remember_answer(const View& view, uint8_t question, bool answer);

 private:
  /// The cast has no form.
  struct Packed {
    View view;
    Form form;
    std::shared_ptr<void> copy;
  };

  struct Answer {
    View view;
    uint8_t question;
    bool answer;
  };

  /// A hash of the elements as they were at every remembered version from `since` on.
  struct Fingerprint {
    size_t hash;
    uint64_t since;
  };

  std::optional<Elements> try_locate(const View& view) const;
  size_t hash() const;
  std::shared_ptr<void> find_copy(const View& view, const Form& form) const;
  void remember_copy(Packed copy);
  void forget_derived();
  void note_change() const;

  Desc desc_;
  Buffer buffer_;
  std::vector<Packed> packed_;
  std::vector<Answer> answers_;
  std::atomic<uint64_t> version_ = 0;
  Cut written_cut_;
  uint64_t last_write_ = 0;
  std::optional<Fingerprint> fingerprint_;
  std::atomic<uint64_t> leaves_ = 0;
  std::atomic<bool> is_remembered_ = false;
  std::atomic<bool> was_exposed_ = false;
  std::atomic<bool> row_major_;
  std::atomic<bool> exposed_ = false;
  std::atomic<bool> is_watched_ = false;
  bool shared_ = false;
};

}  // namespace tenon
