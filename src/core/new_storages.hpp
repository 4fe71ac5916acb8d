#pragma once

#include <memory>
#include <set>

namespace tenon {

class Storage;

/// Remembers the storages that this thread makes while it lives, and keeps none of them alive.
class NewStorages {
 public:
  NewStorages();
  NewStorages(const NewStorages&) = delete;
  NewStorages& operator=(const NewStorages&) = delete;
  ~NewStorages();

  static void note(const std::shared_ptr<Storage>& storage);
  bool contains(const std::shared_ptr<Storage>& storage) const { return made_.contains(storage); }

 private:
  std::set<std::weak_ptr<Storage>, std::owner_less<>> made_;
  NewStorages* outer_;
};

}  // namespace tenon
