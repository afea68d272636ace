// The first stage of the samplers: the pixel coordinates of a run of output points. Grids, fields and windows are read
// and scaled; a matrix is folded into a start and a step for each output row.
#if defined(ORTOPS_CPU_SOURCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_SOURCE_INL_H_
#undef ORTOPS_CPU_SOURCE_INL_H_
#else
#define ORTOPS_CPU_SOURCE_INL_H_
#endif

#include "cpp_ops/cpu/sample/tiling.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// ToPixel of the core, on vectors.
template <class Coord, int kRank>
struct PixelMapper {
  PixelMapper() = default;
  HWY_INLINE PixelMapper(Coord before_value, Coord scale_value, Coord after_value)
      : before(hn::Set(Tag<Coord>(), before_value)),
        scale(hn::Set(Tag<Coord>(), scale_value)),
        after(hn::Set(Tag<Coord>(), after_value)) {}
  HWY_INLINE explicit PixelMapper(const PixelMap& map)
      : PixelMapper(static_cast<Coord>(map.before), static_cast<Coord>(map.scale), static_cast<Coord>(map.after)) {}

  HWY_INLINE Vec<Coord> operator()(Vec<Coord> coordinate) const {
    const Vec<Coord> shifted = hn::Add(coordinate, before);
    return kRank == 2 ? hn::MulAdd(shifted, scale, after) : hn::Add(hn::Mul(shifted, scale), after);
  }

  Vec<Coord> before, scale, after;
};

// Lane i of value[k] is from[i * kRank + k].
template <class Coord, int kRank>
HWY_INLINE void LoadPoints(const Coord* from, Vec<Coord> (&value)[kRank]) {
  if constexpr (kRank == 3 && std::is_same_v<Coord, float> && HWY_TARGET == HWY_AVX3) {
    // Two permutes for each component, where Highway takes seven instructions.
    const Tag<Coord> d;
    const hn::RebindToSigned<Tag<Coord>> ints;
    const Vec<Coord> parts[] = {hn::LoadU(d, from), hn::LoadU(d, from + kLanes), hn::LoadU(d, from + 2 * kLanes)};
    HWY_UNROLL(3)
    for (int k = 0; k < kRank; ++k) {
      HWY_ALIGN static constexpr int32_t kPlaces[3][2][16] = {
          {{0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 17, 20, 23, 26, 29}},
          {{1, 4, 7, 10, 13, 16, 19, 22, 25, 28, 31}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 18, 21, 24, 27, 30}},
          {{2, 5, 8, 11, 14, 17, 20, 23, 26, 29}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 19, 22, 25, 28, 31}}};
      const auto places = [&](int i)
                              ORTOPS_INLINE_LAMBDA { return hn::IndicesFromVec(d, hn::Load(ints, kPlaces[k][i])); };
      value[k] =
          hn::TwoTablesLookupLanes(d, hn::TwoTablesLookupLanes(d, parts[0], parts[1], places(0)), parts[2], places(1));
    }
  } else if constexpr (kRank == 3) {
    hn::LoadInterleaved3(Tag<Coord>(), from, value[0], value[1], value[2]);
  } else if constexpr (std::is_same_v<Coord, float> && HWY_TARGET == HWY_AVX2) {
    // Loading halves into their places saves two slow shuffles across the vector.
    constexpr int32_t kQuarters[] = {0, 4, 8, 12};
    const Vec<float> low = GatherBlocks<2>(Tag<float>(), from, kQuarters);
    const Vec<float> high = GatherBlocks<2>(Tag<float>(), from, kQuarters + 1);
    value[0] = Unzip<false>(low, high);
    value[1] = Unzip<true>(low, high);
  } else {
    hn::LoadInterleaved2(Tag<Coord>(), from, value[0], value[1]);
  }
}

// A plain grid is planned where it lies.
template <int kRank>
class GridInPlace {
 public:
  // A row's last block reads the points that follow the row.
  static bool Holds(const Source& source, const Tile& tile) {
    return IsPlainGrid(source, kRank) &&
           RowStart(source, tile, tile.rows - 1) + DivideUp(tile.columns, kLanes) * kLanes * kRank <= source.elements;
  }

  GridInPlace(const Source& source, const Tile& tile)
      : first_(static_cast<const float*>(source.data) + RowStart(source, tile, 0)),
        pitch_(RowStart(source, tile, 1) - RowStart(source, tile, 0)),
        next_tile_(4 * (tile.stacked ? tile.rows * pitch_ : tile.columns * kRank)) {
    for (int k = 0; k < kRank; ++k) maps_[k] = PixelMapper<float, kRank>(source.to_pixel[k]);
  }

  // Prefetches for `next`, and not for the tile on the right.
  GridInPlace(const Source& source, const Tile& tile, const Tile& next) : GridInPlace(source, tile) {
    next_tile_ = 4 * (RowStart(source, next, 0) - RowStart(source, tile, 0));
  }

  HWY_INLINE void Load(int64_t row, int64_t point, Vec<float> (&pixel)[kRank]) const {
    const float* from = first_ + row * pitch_ + point * kRank;
    for (int64_t byte = 0; byte < kRank * kLanes * 4; byte += kCacheLine) Prefetch(from, next_tile_ + byte);
    LoadPoints(from, pixel);
    for (int k = 0; k < kRank; ++k) pixel[k] = maps_[k](pixel[k]);
  }

 private:
  static int64_t RowStart(const Source& source, const Tile& tile, int64_t row) {
    return tile.RowImage(row) * source.batch_stride + tile.RowStart(row) * kRank;
  }

  PixelMapper<float, kRank> maps_[kRank];
  const float* first_;
  int64_t pitch_;
  int64_t next_tile_;  // in bytes
};

// Any source, through a buffer.
template <class Coord, int kRank, int64_t kPoints = kRunPoints>
class CoordinateRun {
 public:
  CoordinateRun(const Sampler& sampler, const Tile& tile)
      : sampler_(sampler), source_(sampler.source), next_tile_(tile.columns * source_.point_stride) {
    const bool reversed = source_.component_offset[0] != 0;
    for (int slot = 0; slot < kRank; ++slot) {
      const int k = reversed ? kRank - 1 - slot : slot;
      const PixelMap& map = source_.to_pixel[k];
      slots_[slot] = {pixel_[k], static_cast<Coord>(map.before), static_cast<Coord>(map.scale),
                      static_cast<Coord>(map.after)};
    }
    if (source_.kind == SourceKind::kDisplacement) FoldBase();
    SelectImage(tile.n);
  }

  void SelectImage(int64_t n) {
    n_ = n;
    if (source_.kind == SourceKind::kAffine || source_.kind == SourceKind::kPerspective) FoldMatrix();
  }

  void PrefetchAhead(int64_t elements) { next_tile_ = elements; }

  // What was filled, as rows that start `pitch` apart.
  struct Filled {
    const CoordinateRun& run;
    int64_t pitch = 0;

    HWY_INLINE void Load(int64_t row, int64_t point, Vec<Coord> (&pixel)[kRank]) const {
      for (int k = 0; k < kRank; ++k) pixel[k] = hn::Load(Tag<Coord>(), run.pixel_[k] + row * pitch + point);
    }
  };

  // What Fill would give for an affine matrix, without the buffer.
  template <int kRows, int64_t kColumns>
  struct Stepped {
    HWY_ALIGN Coord column[kColumns];
    Coord slope[kRank], start[kRows][kRank];

    HWY_INLINE void Load(int64_t row, int64_t point, Vec<Coord> (&pixel)[kRank]) const {
      const Vec<Coord> columns = hn::Load(kTag, column + point);
      for (int k = 0; k < kRank; ++k)
        pixel[k] = hn::MulAdd(columns, hn::Set(kTag, slope[k]), hn::Set(kTag, start[row][k]));
    }
  };

  // The tile's rows are pieces of consecutive output rows.
  template <int kRows, int64_t kColumns = std::max(kStripColumns, 2 * kPatchColumns)>
  Stepped<kRows, kColumns> AffineRows(const Tile& tile) const {
    Stepped<kRows, kColumns> rows;
    for (int k = 0; k < kRank; ++k) rows.slope[k] = static_cast<Coord>(linear_[k][0]);
    ForEachRowPiece(
        tile.first, 1, 0, [&](int64_t /*at*/, int64_t x, int64_t y, int64_t z, int64_t /*length*/) HWY_ATTR {
          for (int64_t i = 0; i < tile.columns; i += kStep) {
            hn::Store(hn::Add(hn::Iota(kTag, 0), Splat(static_cast<double>(x + i - Middle()))), kTag, rows.column + i);
          }
          for (int64_t row = 0; row < tile.rows; ++row) {
            for (int k = 0; k < kRank; ++k) rows.start[row][k] = static_cast<Coord>(AtMiddle(k, y, z));
            if (++y == sampler_.out.size[1]) y = 0, ++z;
          }
        });
    return rows;
  }

  // Fills the positions from `at`, a multiple of kLanes, up to at most kPoints. The lanes that complete the
  // last block repeat the last point.
  HWY_NOINLINE void Fill(int64_t first, int64_t count, int64_t at) {
    const int64_t start = n_ * source_.batch_stride + first * source_.point_stride;
    const Coord no_shift[kRank] = {};
    switch (source_.kind) {
      case SourceKind::kGrid:
        MapField<false>(source_.data, source_.elements, start, count, no_shift, at);
        break;
      case SourceKind::kDisplacement:
        FillLinear<kRank>(first, count, at);
        MapField<true>(source_.data, source_.elements, start, count, no_shift, at);
        break;
      case SourceKind::kWindow:
        FillWindows(first, count, at);
        break;
      case SourceKind::kAffine:
        FillLinear<kRank>(first, count, at);
        break;
      case SourceKind::kPerspective:
        FillLinear<kRank + 1>(first, count, at);
        Project(at, at + count);
        break;
    }
    if (count % kLanes != 0) RepeatLast(at + count);
  }

 private:
  using V = Vec<Coord>;
  static constexpr Tag<Coord> kTag{};
  static constexpr int64_t kStep = kLanesOf<Coord>;

  static HWY_INLINE V Splat(double value) { return hn::Set(kTag, static_cast<Coord>(value)); }

  using Map = PixelMapper<Coord, kRank>;

  // A component, in the order in which the source stores them.
  struct Slot {
    Coord* pixel;
    Coord before, scale, after;
  };

  HWY_INLINE Map MapOf(int slot, Coord shift = 0) const {
    return {slots_[slot].before + shift, slots_[slot].scale, slots_[slot].after};
  }

  void FoldBase() {
    for (int k = 0; k < kRank; ++k) {
      std::fill_n(linear_[k], kRank, 0.0);
      linear_[k][k] = source_.base[k].step;
      linear_[k][kRank] = source_.base[k].first;
    }
  }

  HWY_NOINLINE void FoldMatrix() {
    const bool affine = source_.kind == SourceKind::kAffine;
    for (int j = 0; j < (affine ? kRank : kRank + 1); ++j) {
      double* row = linear_[j];
      for (int k = 0; k <= kRank; ++k) {
        row[k] = ReadFloating<double>(source_.data, source_.type, n_ * source_.batch_stride + j * (kRank + 1L) + k);
      }
      for (int k = 0; k < kRank; ++k) {
        row[kRank] += row[k] * source_.base[k].first;
        row[k] *= source_.base[k].step;
      }
      if (!affine) continue;
      const PixelMap& map = source_.to_pixel[j];
      for (int k = 0; k < kRank; ++k) row[k] *= map.scale;
      row[kRank] = (row[kRank] + map.before) * map.scale + map.after;
    }
  }

  // Calls body(position in the run, x, y, z, length) for each piece that lies within one output row.
  template <class Body>
  HWY_INLINE void ForEachRowPiece(int64_t first, int64_t count, int64_t position, const Body& body) const {
    const int64_t* size = sampler_.out.size;
    const int64_t row = first / size[0];
    int64_t x = first - row * size[0];
    int64_t z = kRank == 3 ? row / size[1] : 0;
    int64_t y = row - z * size[1];
    for (int64_t at = 0; at < count; x = 0) {
      const int64_t length = std::min(count - at, size[0] - x);
      body(position + at, x, y, z, length);
      at += length;
      if (++y == size[1]) y = 0, ++z;
    }
  }

  // Counting from the middle column keeps the two terms small where a zoom makes them cancel.
  HWY_INLINE int64_t Middle() const { return sampler_.out.size[0] / 2; }

  HWY_INLINE double AtMiddle(int j, int64_t y, int64_t z) const {
    const double slice = kRank == 3 ? linear_[j][2] * static_cast<double>(z) : 0;
    return linear_[j][0] * static_cast<double>(Middle()) + linear_[j][1] * static_cast<double>(y) + slice +
           linear_[j][kRank];
  }

  template <int kRows>
  HWY_INLINE void FillLinear(int64_t first, int64_t count, int64_t position) {
    ForEachRowPiece(first, count, position, [&](int64_t at, int64_t x, int64_t y, int64_t z, int64_t length) HWY_ATTR {
      V slope[kRows];
      V start[kRows];
      for (int j = 0; j < kRows; ++j) {
        slope[j] = Splat(linear_[j][0]);
        start[j] = Splat(AtMiddle(j, y, z));
      }
      V column = hn::Add(hn::Iota(kTag, 0), Splat(static_cast<double>(x - Middle())));
      for (int64_t i = at; i < at + length; i += kStep, column = hn::Add(column, Splat(kStep))) {
        for (int j = 0; j < kRows; ++j) hn::StoreU(hn::MulAdd(column, slope[j], start[j]), kTag, pixel_[j] + i);
      }
    });
  }

  HWY_INLINE void Project(int64_t begin, int64_t end) {
    const V guard = Splat(source_.divisor_guard);
    Map maps[kRank];
    for (int k = 0; k < kRank; ++k) maps[k] = MapOf(k);
    for (int64_t i = begin; i < end; i += kStep) {
      V divisor = hn::Load(kTag, pixel_[kRank] + i);
      if (source_.divisor_guard > 0) divisor = hn::IfThenElse(hn::Gt(hn::Abs(divisor), guard), divisor, Splat(1));
      for (int k = 0; k < kRank; ++k) {
        hn::Store(maps[k](hn::Div(hn::Load(kTag, pixel_[k] + i), divisor)), kTag, pixel_[k] + i);
      }
    }
  }

  HWY_INLINE void FillWindows(int64_t first, int64_t count, int64_t position) {
    ForEachRowPiece(
        first, count, position, [&](int64_t at, int64_t x, int64_t y, int64_t /*z*/, int64_t length) HWY_ATTR {
          Coord center[kRank];
          for (int k = 0; k < kRank; ++k) {
            center[k] = ReadFloating<Coord>(source_.data, source_.type, n_ * source_.batch_stride + y * kRank + k);
          }
          MapField<false>(source_.offsets, sampler_.out.size[0] * kRank, x * kRank, length, center, at);
        });
  }

  // Maps `count` points of a tensor, from element `start` on, to pixel_[.][at...], or adds them there.
  template <bool kAdd>
  HWY_INLINE void MapField(const void* tensor, int64_t elements, int64_t start, int64_t count,
                           const Coord (&shift)[kRank], int64_t at) {
    const bool planar = source_.point_stride == 1;
    const int64_t padded = DivideUp(count, kStep) * kStep;
    const int64_t reach = planar ? (kRank - 1) * sampler_.out.pixels + padded : padded * kRank;
    const DataType native = sizeof(Coord) == 4 ? DataType::kFloat32 : DataType::kFloat64;
    const Coord* from = staged_;
    int64_t plane_stride = kPoints + kLanes;
    if (source_.type == native && start + reach <= elements) {
      from = static_cast<const Coord*>(tensor) + start;
      plane_stride = sampler_.out.pixels;
    } else {
      Stage(tensor, start, count);
    }
    const int64_t stride = source_.point_stride;
    const auto size = static_cast<int64_t>(SizeOf(source_.type));
    const intptr_t ahead = AddressOf(tensor) + (start + next_tile_) * size;
    const int64_t ahead_stride = (planar ? sampler_.out.pixels : kStep) * size;
    Map maps[kRank];
    Coord* to[kRank];
    HWY_UNROLL(3)
    for (int slot = 0; slot < kRank; ++slot) {
      maps[slot] = MapOf(slot, shift[slot]);
      to[slot] = slots_[slot].pixel + at;
    }
    for (int64_t i = 0; i < count; i += kStep) {
      V value[kRank];
      for (int slot = 0; slot < kRank; ++slot) Prefetch(ahead + slot * ahead_stride + i * stride * size);
      if (planar) {
        for (int slot = 0; slot < kRank; ++slot) value[slot] = hn::LoadU(kTag, from + slot * plane_stride + i);
      } else {
        LoadPoints(from + kRank * i, value);
      }
      for (int slot = 0; slot < kRank; ++slot) {
        const V pixel = maps[slot](value[slot]);
        hn::StoreU(kAdd ? hn::Add(pixel, hn::LoadU(kTag, to[slot] + i)) : pixel, kTag, to[slot] + i);
      }
    }
  }

  // Copies points of another type, or too near the tensor's end for whole vectors, keeping their layout.
  HWY_NOINLINE void Stage(const void* tensor, int64_t start, int64_t count) {
    const int64_t stride = source_.point_stride;
    for (int64_t plane = 0; plane < kRank / stride; ++plane) {
      Coord* to = staged_ + plane * (kPoints + kLanes);
      ReadRow(tensor, source_.type, start + plane * sampler_.out.pixels, count * stride, to);
      std::fill_n(to + count * stride, kLanes * stride, Coord{0});
    }
  }

  HWY_INLINE void RepeatLast(int64_t count) {
    for (int k = 0; k < kRank; ++k) {
      const V last = hn::Set(kTag, pixel_[k][count - 1]);
      for (int64_t i = count / kLanes * kLanes; i < DivideUp(count, kLanes) * kLanes; i += kStep) {
        const V kept = i < count ? hn::Load(kTag, pixel_[k] + i) : last;
        hn::Store(hn::IfThenElse(hn::FirstN(kTag, std::max<int64_t>(count - i, 0)), kept, last), kTag, pixel_[k] + i);
      }
    }
  }

  HWY_ALIGN Coord pixel_[kRank + 1][kPoints + kLanes];  // the extra row is the perspective divisor
  HWY_ALIGN Coord staged_[kRank * (kPoints + kLanes)];
  double linear_[kRank + 1][kRank + 1] = {};  // from (x, y, z, 1) of the output
  Slot slots_[kRank];
  const Sampler& sampler_;
  const Source& source_;
  int64_t next_tile_;  // elements ahead, where fields are prefetched
  int64_t n_ = 0;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
