// Element types, and conversion between them and the arithmetic's type.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "cpp_ops/core/portable.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace ortops {

// The values are ONNX's.
enum class DataType : uint8_t {
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kBFloat16 = 16,
};

struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

// The type in which elements of T are interpolated.
template <class T>
using RealFor = std::conditional_t<std::is_same_v<T, double>, double, float>;

ORTOPS_PORTABLE constexpr size_t SizeOf(DataType type) {
  switch (type) {
    case DataType::kUint8:
    case DataType::kInt8:
    case DataType::kBool:
      return 1;
    case DataType::kUint16:
    case DataType::kInt16:
    case DataType::kFloat16:
    case DataType::kBFloat16:
      return 2;
    case DataType::kFloat32:
    case DataType::kInt32:
      return 4;
    default:
      return 8;
  }
}

constexpr bool IsLabelType(DataType type) {
  return type == DataType::kInt16 || type == DataType::kInt32 || type == DataType::kInt64;
}

constexpr bool IsFloating(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat64 || type == DataType::kFloat16 ||
         type == DataType::kBFloat16;
}

template <class To, class From>
ORTOPS_PORTABLE To SameBits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

ORTOPS_PORTABLE float Widen(float value) { return value; }
ORTOPS_PORTABLE double Widen(double value) { return value; }
ORTOPS_PORTABLE float Widen(uint8_t value) { return value; }
ORTOPS_PORTABLE float Widen(BFloat16 value) { return SameBits<float>(uint32_t{value.bits} << 16U); }

ORTOPS_PORTABLE float Widen(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t sign = (value.bits & 0x8000U) << 16U;
  const uint32_t magnitude = value.bits & 0x7FFFU;
  if (magnitude < 0x400U) return SameBits<float>(sign | SameBits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
  const uint32_t rebias = magnitude >= 0x7C00U ? 255 - 31 : 127 - 15;
  return SameBits<float>(sign | ((magnitude << 13U) + (rebias << 23U)));
#endif
}

// Drops the low `count` bits, rounding half to even.
ORTOPS_PORTABLE uint32_t RoundOffBits(uint32_t bits, uint32_t count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1U)) >> count;
}

ORTOPS_PORTABLE Float16 ToFloat16(float value) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const uint32_t sign = (SameBits<uint32_t>(value) >> 16U) & 0x8000U;
  const float magnitude = std::fabs(value);
  uint32_t bits = 0x7E00U;  // NaN
  if (magnitude < 0x1p-14F) {
    bits = static_cast<uint32_t>(std::rint(magnitude * 0x1p24F));
  } else if (magnitude < 65520.0F) {
    bits = RoundOffBits(SameBits<uint32_t>(magnitude) - ((127U - 15U) << 23U), 13);
  } else if (!std::isnan(value)) {
    bits = 0x7C00U;
  }
  return {static_cast<uint16_t>(sign | bits)};
#endif
}

ORTOPS_PORTABLE BFloat16 ToBFloat16(float value) {
#ifdef __CUDA_ARCH__
  return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
#else
  return {static_cast<uint16_t>(std::isnan(value) ? 0x7FC0U : RoundOffBits(SameBits<uint32_t>(value), 16))};
#endif
}

// Rounds to the nearest T; uint8 saturates.
template <class T, class Real>
ORTOPS_PORTABLE T Narrow(Real value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return ToFloat16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return ToBFloat16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return static_cast<uint8_t>(std::rint(Clamp<Real>(value, 0, 255)));
  } else {
    return static_cast<T>(value);
  }
}

// Reads or writes one element of a floating tensor whose type is known only at run time. A field may be uint8 too.
template <class Real, class Index>
ORTOPS_PORTABLE Real ReadFloating(const void* data, DataType type, Index index) {
  if (type == DataType::kFloat32) return static_cast<const float*>(data)[index];
  if (type == DataType::kFloat64) return static_cast<Real>(static_cast<const double*>(data)[index]);
  if (type == DataType::kFloat16) return Widen(static_cast<const Float16*>(data)[index]);
  if (type == DataType::kUint8) return Widen(static_cast<const uint8_t*>(data)[index]);
  return Widen(static_cast<const BFloat16*>(data)[index]);
}

template <class Real, class Index>
ORTOPS_PORTABLE void WriteFloating(void* data, DataType type, Index index, Real value) {
  if (type == DataType::kFloat32) {
    static_cast<float*>(data)[index] = Narrow<float>(value);
  } else if (type == DataType::kFloat64) {
    static_cast<double*>(data)[index] = value;
  } else if (type == DataType::kFloat16) {
    static_cast<Float16*>(data)[index] = Narrow<Float16>(value);
  } else {
    static_cast<BFloat16*>(data)[index] = Narrow<BFloat16>(value);
  }
}

// Each calls `visit` with a value of the matching C++ type.
template <class Visitor>
void VisitFloating(DataType type, const Visitor& visit) {
  if (type == DataType::kFloat32) return visit(float{});
  if (type == DataType::kFloat64) return visit(double{});
  if (type == DataType::kFloat16) return visit(Float16{});
  return visit(BFloat16{});
}

template <class Visitor>
void VisitInterpolated(DataType type, const Visitor& visit) {
  if (type == DataType::kUint8) return visit(uint8_t{});
  return VisitFloating(type, visit);
}

// For kernels that only copy: an unsigned integer of the same size.
template <class Visitor>
void VisitBits(DataType type, const Visitor& visit) {
  if (SizeOf(type) == 1) return visit(uint8_t{});
  if (SizeOf(type) == 2) return visit(uint16_t{});
  if (SizeOf(type) == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

}  // namespace ortops
