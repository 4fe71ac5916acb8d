#pragma once

namespace tenon {

/// Has `release_memory` also call `release`, which frees what a layer above keeps for reuse.
void on_release_memory(void (*release)());

}  // namespace tenon
