#include "src/bindings.hpp"

namespace tenon::python {
namespace {

void raise(const char* type, const char* message) {
  const nb::object errors = nb::module_::import_("tenon._errors");
  PyErr_SetObject(nb::getattr(errors, type).ptr(), to_python(message).ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const InvalidArgument& error) {
    raise("InvalidArgument", error.what());
  } catch (const FileError& error) {
    raise("FileError", error.what());
  } catch (const Unsupported& error) {
    raise("Unsupported", error.what());
  } catch (const OutOfMemory& error) {
    raise("OutOfMemory", error.what());
  } catch (const CheckFailure& error) {
    raise("CheckFailure", error.what());
  } catch (const Cancelled& error) {
    raise("Cancelled", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  }
}

}  // namespace
}  // namespace tenon::python

NB_MODULE(_native, module) {
  using namespace tenon::python;
  // The binding keeps the package's types for good, and daemon threads keep what they hold.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  watch_exit();

  bind_arrays(module);
  bind_compile(module);
  bind_decoders(module);
  bind_exchange(module);
  bind_files(module);
  bind_indexing(module);
  bind_lora(module);
  bind_observers(module);
  bind_registry(module);
  bind_sized(module);
  bind_system(module);
  bind_training(module);
  bind_tuning(module);
#if TENON_WITH_ONNX
  bind_models(module);
#endif
  nb::module_ operators = module.def_submodule("operators");
  bind_operators(operators);
}
