#include "mpi/copies.hpp"

#include <algorithm>
#include <sstream>

#include "tenon/autograd.hpp"
#include "tenon/creation.hpp"

namespace tenon::mpi::detail {
namespace {

size_t bytes_of(const NDArray& array) { return array.size() * size_of(array.dtype()); }

std::string next_line(std::istream& text) {
  std::string line;
  return std::getline(text, line) ? line : "nothing more";
}

}  // namespace

std::string describe(const NamedArrays& arrays, std::string_view role) {
  std::ostringstream lines;
  for (const auto& [name, array] : arrays) {
    const std::string title = std::string(role) + " '" + name + "'";
    if (!array.defined()) throw InvalidArgument("the " + title + " is undefined");
    if (!array.is_writable()) throw InvalidArgument("the " + title + " cannot be written");
    lines << "the " << title << " of " << to_string(array.dtype()) << to_string(array.shape())
          << '\n';
  }
  return lines.str();
}

void require_alike(Channel& channel, std::string_view call,
                   const std::function<std::string()>& description) {
  std::string own;
  channel.roll_call({.call = call, .error = error_of([&] { own = description(); })});
  const std::string first = channel.broadcast(own);
  const auto compare = [&] {
    if (own == first) return;
    std::istringstream here(own), there(first);
    std::string found, wanted;
    while (found == wanted && (here || there)) {
      found = next_line(here);
      wanted = next_line(there);
    }
    throw InvalidArgument(std::string(call) + ": the ranks' models differ: rank " +
                          std::to_string(channel.rank()) + " has " + found + " where rank 0 has " +
                          wanted);
  };
  channel.roll_call({.call = call, .error = error_of(compare)});
}

void overwrite(Channel& channel, std::string_view call, const Arrays& arrays, int root) {
  if (channel.size() == 1 || arrays.empty()) return;
  const NoGrad no_grad;
  // A pointer to the array itself would cost it its layout.
  std::vector<std::byte> buffer;
  const auto allocate = [&] { buffer.resize(bytes_of(std::ranges::max(arrays, {}, bytes_of))); };
  channel.roll_call({.call = call, .error = error_of(allocate)});

  std::exception_ptr error;
  for (NDArray array : arrays) {
    if (array.size() == 0) continue;
    const auto read = [&] { array.read(buffer.data(), array.dtype()); };
    const auto write = [&] {
      array.copy_from(borrow(static_cast<void*>(buffer.data()), array.shape(), array.dtype()));
    };
    if (!error && channel.rank() == root) error = error_of(read);
    channel.broadcast(buffer.data(), bytes_of(array), root);
    if (!error && channel.rank() != root) error = error_of(write);
  }
  channel.roll_call({.call = call, .error = error});
}

}  // namespace tenon::mpi::detail
