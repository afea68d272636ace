/* The library's entry points. */
#pragma once

#include <onnxruntime_c_api.h>
#include <stdbool.h> /* NOLINT(modernize-deprecated-headers): C hosts include this file */

#if defined(_WIN32) && defined(ORTOPS_BUILDING)
#define ORTOPS_EXPORT __declspec(dllexport)
#elif defined(_WIN32)
#define ORTOPS_EXPORT
#else
#define ORTOPS_EXPORT __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* What ONNX Runtime calls when a host registers this library. */
ORTOPS_EXPORT OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* api_base);

/* Passes every operator to `add`, normally AddExternalCustomOp of onnxruntime-extensions. Call it once, and
 * keep this library loaded. `api_base` may be null after RegisterCustomOps has run. Returns null, or an error. */
ORTOPS_EXPORT const char* OrtopsAddOperators(const OrtApiBase* api_base, bool (*add)(const OrtCustomOp*));

/* Makes this thread's next RegisterCustomOps leave options alone that have our operators, fail with "the domain is
 * taken" where another library has it, and else also register what `registration` does. That is null, or
 * RegisterCustomOps of onnxruntime-extensions, which must stay loaded, and must have been registered directly once, so
 * that its kernels have ONNX Runtime's own API table. */
ORTOPS_EXPORT void OrtopsForwardNextRegistration(OrtStatus*(ORT_API_CALL* registration)(OrtSessionOptions*,
                                                                                        const OrtApiBase*));

/* Returns null if the process can take this much more memory, or else why not, in a string that this thread's next
 * call replaces. */
ORTOPS_EXPORT const char* OrtopsCheckMemory(const char* what, uint64_t bytes);

/* JSON: the version, the instruction set in use and CUDA support. */
ORTOPS_EXPORT const char* OrtopsBuildInfo(void);

#ifdef __cplusplus
}
#endif
