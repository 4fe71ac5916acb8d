#include "core/growth.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/locks.hpp"
#include "core/platform/windowed_pages.hpp"

namespace tenon {
namespace {

/// A smaller array is copied in less time than it takes to keep track of it.
constexpr size_t least_growing_bytes = size_t{16} << 10;

/// Memory with room for the rows of `whole`, and the arrays that hold its first rows.
struct Reserve {
  struct Holder {
    std::weak_ptr<std::byte> buffer;
    int64_t rows;
  };

  Reserve(const Desc& room, size_t along, bool spares, bool needs_windows)
      : whole(room),
        axis(along),
        is_shared(spares),
        pages(needs_windows ? WindowedPages::map(room.span_bytes()) : nullptr),
        memory(pages ? counted_buffer(pages->data(), room.span_bytes()) : allocate_for(room)) {}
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
  /// Otherwise it is one ordinary array, which is only to be recognised if it comes back.
  const bool is_shared;
  /// For arrays that go to another library, whose writes no one sees coming.
  const std::unique_ptr<WindowedPages> pages;
  const Buffer memory;

  /// Whether one of its arrays was to go there.
  std::atomic<bool> is_lent = false;

  // These need the growth lock.
  std::vector<Holder> holders;
  std::array<std::weak_ptr<std::byte>, WindowedPages::window_count> windows;
};

/// By address, since an array may come back from another library as a bare pointer. Never
/// destroyed, for arrays that are static. Needs the growth lock.
std::unordered_map<const void*, std::weak_ptr<Reserve>>& reserves() {
  static auto* const instance = new std::unordered_map<const void*, std::weak_ptr<Reserve>>;
  return *instance;
}

Reserve::~Reserve() {
  const Lock lock(Guarded::growth);
  reserves().erase(memory.get());
  for (size_t i = 0; pages && i < windows.size(); ++i) reserves().erase(pages->window(i));
}

std::shared_ptr<Reserve> reserve_at(const void* address) {
  const Lock lock(Guarded::growth);
  const auto found = reserves().find(address);
  return found != reserves().end() ? found->second.lock() : nullptr;
}

/// A buffer with a count of its own, which tells when one array has let go of `owner`.
Buffer counted_apart(std::byte* address, std::shared_ptr<void> owner) {
  return {address, [held = std::move(owner)](std::byte* /*address*/) mutable { held.reset(); }};
}

/// Whether the elements are held as the library gave them out, rather than borrowed back.
bool is_holder(const Reserve& reserve, const Buffer& buffer) {
  const Lock lock(Guarded::growth);
  return std::ranges::any_of(reserve.holders, [&](const Reserve::Holder& holder) {
    return !holder.buffer.owner_before(buffer) && !buffer.owner_before(holder.buffer);
  });
}

/// Whether what lies at `address` is what the reserve's own memory holds.
bool shows_memory(const Reserve& reserve, const void* address) {
  for (size_t i = 0; reserve.pages && i < WindowedPages::window_count; ++i) {
    if (address == reserve.pages->window(i)) return reserve.pages->is_clear(i);
  }
  return true;
}

/// Null if a longer array holds the rows after `past_rows`.
Buffer extended(const std::shared_ptr<Reserve>& reserve, int64_t past_rows, int64_t rows) {
  Buffer buffer = counted_apart(reserve->memory.get(), reserve);
  const Lock lock(Guarded::growth);
  std::vector<Reserve::Holder>& holders = reserve->holders;
  std::erase_if(holders, [](const Reserve::Holder& holder) { return holder.buffer.expired(); });
  const auto is_longer = [&](const Reserve::Holder& holder) { return holder.rows > past_rows; };
  if (std::ranges::any_of(holders, is_longer) || (reserve->pages && !reserve->pages->is_writable()))
    return nullptr;
  holders.push_back({buffer, rows});
  return buffer;
}

NDArray first_rows(const Reserve& reserve, int64_t rows, Buffer buffer) {
  NDArray array = adopt(reserve.front(rows), std::move(buffer));
  if (reserve.is_shared) storage_of(array).set_shared();
  return array;
}

}  // namespace

NDArray allocate_after(const Elements& past, const Shape& shape, size_t axis,
                       const void*& rows_of_past) {
  const Desc exact(shape, past.desc.dtype);
  if (exact.span_bytes() < least_growing_bytes) return allocate(exact);
  const int64_t rows = shape[axis];
  const int64_t past_rows = past.desc.shape[axis];
  const std::shared_ptr<Reserve> known = reserve_at(past.data);
  const bool came_back = known && known->axis == axis && known->front(past_rows) == past.desc;
  if (came_back && known->is_shared && rows <= known->whole.shape[axis] &&
      shows_memory(*known, past.data)) {
    if (Buffer buffer = extended(known, past_rows, rows)) {
      rows_of_past = buffer.get();
      return first_rows(*known, rows, std::move(buffer));
    }
  }

  // One whose pointer was taken in any other way is likely to be copied for that again.
  const bool grows = came_back && (known->is_lent || is_holder(*known, past.buffer));
  // With a quarter to spare, a row is copied four times on average.
  Shape room = shape;
  if (grows) room[axis] += std::max(rows / 4, std::min<int64_t>(rows, 32));
  const auto reserve =
      std::make_shared<Reserve>(Desc(room, exact.dtype), axis, grows, grows && known->is_lent);
  Buffer buffer = counted_apart(reserve->memory.get(), reserve);
  reserve->holders.push_back({buffer, rows});
  {
    const Lock lock(Guarded::growth);
    reserves()[buffer.get()] = reserve;
    for (size_t i = 0; reserve->pages && i < reserve->windows.size(); ++i)
      reserves()[reserve->pages->window(i)] = reserve;
  }
  return first_rows(*reserve, rows, std::move(buffer));
}

Buffer window_on(const Elements& elements) {
  const std::shared_ptr<Reserve> reserve = reserve_at(elements.data);
  if (reserve) reserve->is_lent = true;
  if (!reserve || !reserve->pages) return nullptr;
  for (size_t i = 0; i < reserve->windows.size(); ++i) {
    const Buffer window = counted_apart(reserve->pages->window(i), elements.buffer);
    {
      const Lock lock(Guarded::growth);
      if (!reserve->windows[i].expired()) continue;
      reserve->windows[i] = window;
    }
    return reserve->pages->clear(i) ? window : nullptr;
  }
  return nullptr;
}

}  // namespace tenon
