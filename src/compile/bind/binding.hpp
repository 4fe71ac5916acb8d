#pragma once

#include "compile/program.hpp"

namespace tenon {

/// A program in the making, with what its parts ask again and again.
class Binding {
 public:
  using Id = Outline::Id;

  /// Facts of a description that take a loop to find.
  struct Measures {
    size_t span_bytes = 0;
    size_t element_bytes = 0;
    bool is_padded = false;
  };

  explicit Binding(Program& made);

  /// The number of a description. Those with one number have all their strides alike.
  Id intern(const Desc& desc);
  const Desc& desc(Id id) const { return program.descs[id]; }
  const Measures& measures(Id id) const { return measures_[id]; }
  /// Whether they are the same elements in the same places.
  bool are_alike(const Place& a, const Place& b) const {
    return a.region == b.region && a.offset == b.offset &&
           (a.desc == b.desc || desc(a.desc) == desc(b.desc));
  }

  /// A value's description in row-major order, or as it lies if it is a constant.
  Id plain_of(Id value);
  /// The same in the layout that suits the steps around it.
  Id best_of(Id value);
  bool is_open(Id value) const { return !outline.types[outline.values[value].type].shape.empty(); }

  Place add_region(const Region& region, Id desc);
  Place add_temporary(Id desc, bool varies) {
    return add_region({Region::Kind::arena, varies, 0, measures(desc).span_bytes}, desc);
  }

  Program& program;
  const Outline& outline;

 private:
  std::vector<Measures> measures_;
  std::vector<Id> buckets_;  ///< An open hash table, in which 0 is free.
  std::vector<Id> plain_;    ///< By type; 0 until it is needed.
  std::vector<Id> best_;
};

/// By value, the place in which it should be written so that nothing need copy it there: for the
/// outputs, and for the parts and results of concatenations. Others have region 0.
using Placement = std::vector<Place>;

/// Adds the regions for those, and gives the place of each output too.
Placement place_values(Binding& binding, std::vector<Place>& outputs);

/// Where each part of a concatenation lies, if its result lies at `whole`.
std::vector<Place> places_of_parts(Binding& binding, const Outline::Node& concat,
                                   const Place& whole);

/// Lets kernels overwrite inputs that die with them, and gives each region its offset in the arena.
void assign_memory(Binding& binding);

}  // namespace tenon
