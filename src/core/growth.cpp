#include "core/growth.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/locks.hpp"

namespace tenon {
namespace {

/// A smaller array is copied in less time than it takes to keep track of it.
constexpr size_t least_growing_bytes = size_t{16} << 10;

/// Memory with room for the rows of `whole`, and the arrays that hold its first rows.
struct Reserve {
  struct Holder {
    std::weak_ptr<std::byte> buffer;
    int64_t rows;
    bool is_lent = false;
  };

  Reserve(const Desc& room, size_t along);
  Reserve(const Reserve&) = delete;
  Reserve& operator=(const Reserve&) = delete;
  ~Reserve();

  /// The first `rows` rows.
  Desc front(int64_t rows) const {
    Desc desc = whole;
    desc.shape[axis] = rows;
    return desc;
  }

  const Desc whole;
  const size_t axis;
  const Buffer memory = allocate_for(whole);
  std::vector<Holder> holders;  ///< Needs the growth lock.
};

/// By address, since an array may come back from another library as a bare pointer. Never
/// destroyed, for arrays that are static. Needs the growth lock.
std::unordered_map<const void*, std::weak_ptr<Reserve>>& reserves() {
  static auto* const instance = new std::unordered_map<const void*, std::weak_ptr<Reserve>>;
  return *instance;
}

Reserve::Reserve(const Desc& room, size_t along) : whole(room), axis(along) {}

Reserve::~Reserve() {
  const Lock lock(Guarded::growth);
  reserves().erase(memory.get());
}

std::shared_ptr<Reserve> reserve_at(const void* address) {
  const Lock lock(Guarded::growth);
  const auto found = reserves().find(address);
  return found != reserves().end() ? found->second.lock() : nullptr;
}

/// A buffer with a count of its own, which tells when one array has let go of the memory.
Buffer new_holder(const std::shared_ptr<Reserve>& reserve) {
  return {reserve->memory.get(), [held = reserve](std::byte* /*memory*/) mutable { held.reset(); }};
}

/// Rows that a longer array holds are taken. And a caller who keeps an older array than `past`, and
/// can write to it unseen, gets arrays that are independent.
Buffer extended(const std::shared_ptr<Reserve>& reserve, int64_t past_rows, int64_t rows) {
  Buffer buffer = new_holder(reserve);
  const Lock lock(Guarded::growth);
  std::vector<Reserve::Holder>& holders = reserve->holders;
  std::erase_if(holders, [](const Reserve::Holder& holder) { return holder.buffer.expired(); });
  const auto objects = [&](const Reserve::Holder& holder) {
    return holder.rows > past_rows || (holder.is_lent && holder.rows < past_rows);
  };
  if (std::ranges::any_of(holders, objects)) return nullptr;
  holders.push_back({buffer, rows});
  return buffer;
}

NDArray adopt_shared(const Desc& desc, Buffer buffer) {
  NDArray array = adopt(desc, std::move(buffer));
  storage_of(array).set_shared();
  return array;
}

}  // namespace

NDArray allocate_after(const Elements& past, const Shape& shape, size_t axis) {
  const Desc exact(shape, past.desc.dtype);
  if (exact.span_bytes() < least_growing_bytes) return allocate(exact);
  const int64_t rows = shape[axis];
  const int64_t past_rows = past.desc.shape[axis];
  const std::shared_ptr<Reserve> known = reserve_at(past.data);
  const bool came_back = known && known->axis == axis && known->front(past_rows) == past.desc;
  if (came_back && rows <= known->whole.shape[axis]) {
    if (Buffer buffer = extended(known, past_rows, rows))
      return adopt_shared(known->front(rows), std::move(buffer));
  }

  // With a quarter to spare, a row is copied four times on average.
  Shape room = shape;
  if (came_back) room[axis] += std::max(rows / 4, std::min<int64_t>(rows, 32));
  const auto reserve = std::make_shared<Reserve>(Desc(room, exact.dtype), axis);
  Buffer buffer = new_holder(reserve);
  reserve->holders.push_back({buffer, rows});
  {
    const Lock lock(Guarded::growth);
    reserves()[buffer.get()] = reserve;
  }
  return came_back ? adopt_shared(reserve->front(rows), std::move(buffer))
                   : adopt(exact, std::move(buffer));
}

void note_lent(const Elements& elements) {
  const std::shared_ptr<Reserve> reserve = reserve_at(elements.buffer.get());
  if (!reserve) return;
  const Lock lock(Guarded::growth);
  for (Reserve::Holder& holder : reserve->holders) {
    if (!holder.buffer.owner_before(elements.buffer) && !elements.buffer.owner_before(holder.buffer))
      holder.is_lent = true;
  }
}

}  // namespace tenon
