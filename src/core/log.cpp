#include "core/log.hpp"

#include <cstdio>
#include <set>

#include "core/errors.hpp"
#include "core/locks.hpp"
#include "tenon/settings.hpp"

namespace tenon {
namespace {

using Handler = std::function<void(std::string_view)>;

struct LogState {
  std::shared_ptr<const Handler> handler;
  std::set<std::string> warned;
};

/// Never destroyed, so that calls during static destruction can log. Needs the settings lock.
LogState& state() {
  static auto* const instance = new LogState;
  return *instance;
}

}  // namespace

void set_log_handler(Handler handler) {
  auto shared = handler ? std::make_shared<const Handler>(std::move(handler)) : nullptr;
  const Lock lock(Guarded::settings);
  state().handler.swap(shared);
}

void log_line(std::string_view line) {
  std::shared_ptr<const Handler> handler;
  {
    const Lock lock(Guarded::settings);
    handler = state().handler;
  }
  if (handler)
    (*handler)(line);
  else
    std::fputs(text("tenon: ", line, "\n").c_str(), stderr);
}

void warn_once(const std::string& topic, std::string_view warning) {
  {
    const Lock lock(Guarded::settings);
    if (!state().warned.insert(topic).second) return;
  }
  log_line(text("warning: ", warning));
}

}  // namespace tenon
