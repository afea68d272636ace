// Cells: the 8×4 points of an affine warp that read one table of bytes.
#pragma once

#include <cmath>
#include <cstdint>

namespace ortops::cpu {

inline constexpr int64_t kCellColumns = 8, kCellRows = 4;
inline constexpr int64_t kByteTableSide = 16;

// The most pixels that a cell reads along an axis, or more than a table has. Its coordinate changes by `down` from the
// cell's first row to its last, and by `across` with each column.
inline int64_t CellSide(double down, double across, int taps) {
  constexpr double kRounding = 1.0 / 64;  // of coordinates that fit 16 bits
  const double extent = std::fabs(down) + (kCellColumns - 1) * std::fabs(across) + kRounding;
  return (extent < kByteTableSide ? static_cast<int64_t>(extent) : kByteTableSide) + 1 + taps;
}

}  // namespace ortops::cpu
