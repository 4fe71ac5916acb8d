#include <atomic>
#include <variant>

#include "c_api/boundary.hpp"
#include "c_api/options.hpp"
#include "tenon/cancel.hpp"
#include "tenon/memory.hpp"
#include "tenon/tuning.hpp"

using namespace tenon;
using namespace tenon::c_api;

namespace {

/// Unlike a thread's id, this is not used again once the thread has ended.
uint64_t thread_number() {
  static std::atomic<uint64_t> threads = 0;
  thread_local const uint64_t number = ++threads;
  return number;
}

Settings read_settings(OptionReader& reader) {
  Settings settings;
  reader.read_execution(settings);
  reader.read("check", settings.check);
  reader.read("log", settings.log);
  return settings;
}

}  // namespace

struct tenon_scope {
  std::variant<Scope, CancelScope> value;
  uint64_t thread = thread_number();
};

struct tenon_cancel_token {
  CancelToken value;
};

tenon_status tenon_configure(const tenon_options* settings) {
  return guard(__func__, [&] {
    OptionReader reader(not_null(settings, "settings"));
    const Settings changes = read_settings(reader);
    CacheLimits limits;
    reader.read("cache_bytes", limits.bytes);
    reader.read("cache_entries", limits.entries);
    reader.read("onednn_cache_entries", limits.onednn_entries);
    reader.finish();
    // Neither half takes effect unless both are valid.
    const Scope validated(changes);
    set_cache_limits(limits);
    configure(changes);
  });
}

tenon_status tenon_scope_begin(const tenon_options* settings, tenon_scope** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    OptionReader reader(not_null(settings, "settings"));
    const Settings changes = read_settings(reader);
    reader.finish();
    *result = new tenon_scope{decltype(tenon_scope::value)(std::in_place_type<Scope>, changes)};
  });
}

tenon_status tenon_scope_end(tenon_scope* scope) {
  return guard(__func__, [&] {
    if (not_null(scope, "scope")->thread != thread_number())
      throw InvalidArgument("the scope was begun on another thread");
    delete scope;
  });
}

tenon_status tenon_cancel_token_create(tenon_cancel_token** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    *result = new tenon_cancel_token;
  });
}

void tenon_cancel_token_free(tenon_cancel_token* token) { delete token; }

tenon_status tenon_cancel(const tenon_cancel_token* token) {
  return guard(__func__, [&] { not_null(token, "token")->value.cancel(); });
}

tenon_status tenon_cancel_after(const tenon_cancel_token* token, double seconds) {
  return guard(__func__, [&] { not_null(token, "token")->value.cancel_after(seconds); });
}

tenon_status tenon_cancel_scope_begin(const tenon_cancel_token* token, tenon_scope** result) {
  return guard(__func__, [&] {
    not_null(result, "result");
    const CancelToken& value = not_null(token, "token")->value;
    *result = new tenon_scope{decltype(tenon_scope::value)(std::in_place_type<CancelScope>, value)};
  });
}

tenon_status tenon_set_allocator(void* (*allocate)(size_t bytes, size_t alignment, void* context),
                                 void (*deallocate)(void* data, size_t bytes, size_t alignment,
                                                    void* context),
                                 void* context) {
  return guard(__func__, [&] {
    if (allocate == nullptr && deallocate == nullptr) return set_allocator({});
    if (allocate == nullptr) refuse_null("allocate");
    if (deallocate == nullptr) refuse_null("deallocate");
    set_allocator(
        {[=](size_t bytes, size_t alignment) { return allocate(bytes, alignment, context); },
         [=](void* data, size_t bytes, size_t alignment) {
           deallocate(data, bytes, alignment, context);
         }});
  });
}

tenon_status tenon_num_threads(int32_t* threads) {
  return guard(__func__, [&] { *not_null(threads, "threads") = num_threads(); });
}

tenon_status tenon_set_log_handler(void (*handler)(const char* line, void* context),
                                   void* context) {
  return guard(__func__, [&] {
    if (handler == nullptr) return set_log_handler({});
    set_log_handler([=](std::string_view line) { handler(std::string(line).c_str(), context); });
  });
}

tenon_status tenon_load_tuning(const char* path, int32_t* loaded) {
  return guard(__func__, [&] {
    not_null(loaded, "loaded");
    *loaded = load_tuning(not_null(path, "path")) ? 1 : 0;
  });
}
