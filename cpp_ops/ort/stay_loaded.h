// ONNX Runtime unloads the library with its last options, while the shared domain lives on.
#pragma once

namespace ortops::ort {

// Keeps the library in memory until the process ends.
void StayLoaded();

}  // namespace ortops::ort
