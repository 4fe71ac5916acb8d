#pragma once

#include <map>
#include <set>
#include <tuple>

#include "core/sizes/size_program.hpp"
#include "tenon/sized.hpp"

namespace tenon {

using sized::Size;
using sized::Sizes;
using SizeSpan = std::span<const Size>;

class SizeTable;

struct detail::OpenSize {
  std::weak_ptr<SizeTable> table;
  Polynomial polynomial;
};

struct detail::SizeAccess {
  static int64_t sample(const Size& size) { return size.value_; }
  static const OpenSize* open(const Size& size) { return size.open_.get(); }
  static Size make(int64_t sample, std::shared_ptr<const OpenSize> open) {
    Size size(sample);
    size.open_ = std::move(open);
    return size;
  }
};

/// The value in the call that is being traced. Nothing may be decided by it, or the trace would
/// serve sizes that it does not suit.
inline int64_t sample_of(const Size& size) { return detail::SizeAccess::sample(size); }
Dims samples_of(SizeSpan sizes);

inline Sizes sizes_from(const Dims& dims) { return {dims.begin(), dims.end()}; }
bool has_open(SizeSpan sizes);

/// Whether they are equal in every call that shares the trace. Unlike `==`, it adds no condition.
bool same(const Size& a, const Size& b);
bool same(SizeSpan a, SizeSpan b);

/// Makes a size the number that it is now, where no other would be valid or alike.
void settle(const Size& size);

/// The unknowns of one trace, and the conditions under which the trace holds.
///
/// Whatever a trace learns of an open size becomes a condition, be the answer yes or no. So any
/// call that meets the conditions would itself have given this very trace, and which call came
/// first makes no difference.
class SizeTable : public std::enable_shared_from_this<SizeTable> {
 public:
  /// The table of the first size that is open, or null. Throws if its trace has ended.
  static std::shared_ptr<SizeTable> of(const Size& a, const Size& b = {});

  /// The next of the numbers that a call supplies. All come before any other unknown.
  Size add_input(int64_t sample);

  /// The results of a function of `operands`, which are `samples` now. Calls with one `key` and
  /// equal operands are made once.
  Sizes call(Numbers key, SizeSpan operands, const Numbers& samples,
             SizeProgram::Function function);
  /// A key that no other call has.
  Numbers new_key() const { return {0, std::ssize(calls_)}; }

  /// In the unknowns that no equality has replaced so far.
  Polynomial polynomial_of(const Size& size) const;
  /// Equal for sizes that are known to be equal by now.
  int64_t number_of(const Size& size);
  Size size_of(const Polynomial& polynomial, int64_t sample);

  /// These add their answer to the conditions.
  bool are_equal(const Size& a, const Size& b);
  bool is_less(const Size& a, const Size& b);

  /// Notes that code has read an open size as a number. The first such place is kept.
  void note_reader();
  const std::optional<std::string>& first_reader() const { return first_reader_; }

  /// The position of a size among the results of the program. No equality may follow.
  uint32_t add_result(const Size& size);
  SizeProgram program() const;

 private:
  using Relation = SizeProgram::Relation;
  using CallKey = std::pair<Numbers, std::vector<Polynomial>>;

  struct Condition {
    Polynomial a;
    Relation relation;
    Polynomial b;
    bool replaces = false;  ///< An unknown was replaced because of it.
    size_t calls_before = 0;
  };

  struct Call {
    CallKey key;
    SizeProgram::Function function;
    Unknown first;
    size_t count;
  };

  Polynomial resolved(const Polynomial& polynomial) const;
  void add_condition(Condition condition);

  /// Per unknown, the older ones that it was found to equal.
  mutable std::vector<std::optional<Polynomial>> replacements_;
  std::vector<Condition> conditions_;
  std::set<std::tuple<Polynomial, Relation, Polynomial>> known_conditions_;
  std::vector<Call> calls_;
  std::map<CallKey, Unknown> known_calls_;
  std::map<Polynomial, int64_t> numbers_;
  std::map<Polynomial, uint32_t> results_;
  std::optional<std::string> first_reader_;
};

}  // namespace tenon
