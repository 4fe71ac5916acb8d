#include "compile/bind/binding.hpp"

#include <bit>

namespace tenon {
namespace {

size_t hash_of(const Desc& desc) {
  auto hash = static_cast<uint64_t>(desc.dtype);
  for (size_t axis = 0; axis < desc.rank(); ++axis) {
    hash = std::rotl(hash, 7) + desc.shape[axis] +
           (static_cast<uint64_t>(desc.layout.strides[axis]) << 24);
    hash *= 0x9E3779B97F4A7C15;
  }
  return hash >> 32;
}

}  // namespace

Binding::Binding(Program& made)
    : program(made),
      outline(*made.outline),
      measures_(1),
      buckets_(std::bit_ceil(4 * outline.types.size())),
      plain_(outline.types.size()),
      best_(outline.types.size()) {
  program.descs.reserve(2 * outline.types.size());
}

Binding::Id Binding::intern(const Desc& wanted) {
  if (!wanted) return 0;
  const auto bucket_of = [&](const Desc& sought) -> Id& {
    for (size_t at = hash_of(sought);; ++at) {
      Id& id = buckets_[at & (buckets_.size() - 1)];
      const Desc& known = desc(id);
      if (id == 0 || (known.layout.strides == sought.layout.strides && known == sought)) return id;
    }
  };
  if (const Id known = bucket_of(wanted)) return known;
  const auto id = static_cast<Id>(program.descs.size());
  measures_.push_back(
      {wanted.span_bytes(), wanted.size() * size_of(wanted.dtype), wanted.is_padded()});
  program.descs.push_back(wanted);
  const bool grows = 2 * program.descs.size() > buckets_.size();
  if (grows) buckets_.assign(4 * buckets_.size(), 0);
  for (Id added = grows ? 1 : id; added <= id; ++added) bucket_of(desc(added)) = added;
  return id;
}

Binding::Id Binding::plain_of(Id value) {
  const Id type = outline.values[value].type;
  if (plain_[type] == 0) plain_[type] = intern(outline.desc_of(type, program.sizes));
  return plain_[type];
}

Binding::Id Binding::best_of(Id value) {
  const Id type = outline.values[value].type;
  if (!outline.types[type].is_image) return plain_of(value);
  if (best_[type] == 0) {
    const Desc plain = desc(plain_of(value));
    best_[type] = intern(plain.with(Layout::channels_last(plain.shape)));
  }
  return best_[type];
}

Place Binding::add_region(const Region& region, Id desc) {
  program.regions.push_back(region);
  return {static_cast<Id>(program.regions.size() - 1), desc, 0};
}

}  // namespace tenon
