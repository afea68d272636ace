#pragma once

#include <onnxruntime_cxx_api.h>

// Registers the operators of ortops and, unless `extensions_path` is null, those of onnxruntime-extensions.
void RegisterOperators(Ort::SessionOptions& options, const char* ortops_path, const char* extensions_path);
