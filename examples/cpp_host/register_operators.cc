#include "register_operators.h"

#include <dlfcn.h>

#include <mutex>
#include <stdexcept>

namespace {

// As declared in ortops.h, which is installed beside the library.
using AddOperator = bool (*)(const OrtCustomOp*);
using AddOperators = const char* (*)(const OrtApiBase*, AddOperator);

// The library is never closed, because sessions point into it.
template <typename Function>
Function Load(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library == nullptr ? nullptr : dlsym(library, name);
  if (symbol == nullptr) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function>(symbol);
}

}  // namespace

void RegisterOperators(Ort::SessionOptions& options, const char* ortops_path, const char* extensions_path) {
  if (extensions_path == nullptr) {
    options.RegisterCustomOpsLibrary(ortops_path);
    return;
  }
  // Both libraries bring the domain ai.onnx.contrib, and a session accepts it once. So ours join theirs.
  static std::once_flag once;
  std::call_once(once, [&] {
    const auto add = Load<AddOperator>(extensions_path, "AddExternalCustomOp");
    const char* error = Load<AddOperators>(ortops_path, "OrtopsAddOperators")(OrtGetApiBase(), add);
    if (error != nullptr) throw std::runtime_error(error);
  });
  options.RegisterCustomOpsLibrary(extensions_path);
}
