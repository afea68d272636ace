// Affine warps of one channel of bytes in zeros, nearest or linear. Unless the warp shrinks much, a cell of 8×4 points
// reads within 16×16 pixels. Each row of those is one load, from which a byte shuffle serves all points that read it.
// That table lies inside the image, so whatever it does not hold is padding.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/sample/apply/shuffled.cc"
#include <hwy/foreach_target.h>

#include <cmath>

#include "cpp_ops/cpu/sample/apply/apply-inl.h"
#include "cpp_ops/cpu/sample/apply/blend-inl.h"
#include "cpp_ops/cpu/sample/apply/cells.h"
#include "cpp_ops/cpu/sample/plan/source-inl.h"

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

using Bytes = Vec<int8_t>;
using Rows = CoordinateRun<float, 2>::Stepped<kSteppedRows, kSteppedColumns>;
constexpr Tag<float> kFloats{};
constexpr Tag<int32_t> kInts{};
constexpr Tag<int16_t> kShorts{};
constexpr Tag<int8_t> kBytes{};
constexpr int64_t kCells = kLanes / kCellColumns;  // side by side in a vector of bytes

// Each cell's part of the result is that of make(cell).
template <class To, class Make>
HWY_INLINE Vec<To> ForCells(const Make& make) {
  const auto part = [&](int64_t cell) ORTOPS_INLINE_LAMBDA { return hn::BitCast(Tag<To>(), make(cell)); };
  return kCells == 1 ? part(0) : hn::ConcatUpperLower(Tag<To>(), part(1), part(0));
}

struct Windows {
  Bytes pixels[2][2];  // by row and column; nearest reads only the first
};

// The tables of a strip of cells.
struct Tables {
  HWY_ALIGN int32_t first[kSteppedColumns / kCellColumns];      // pixel, with the sign bit if the cell is all padding
  HWY_ALIGN int32_t corner[2][kSteppedColumns / kCellColumns];  // its column and row, in both halves of a word
  int64_t rows;
};

// A vector of bytes holds a square of four rows of four points in each 16, as x86's ReorderDemote2To leaves them.
template <int kTaps>
class Shuffler {
 public:
  static HWY_NOINLINE void Run(const SampleJob& job, const Tile& tile) {
    const Rows rows = CoordinateRun<float, 2>(job, tile).AffineRows<kSteppedRows, kSteppedColumns>(tile);
    for (int64_t row = 0; row < tile.rows; row += kCellRows) {
      const Tile strip{tile.n, tile.RowStart(row), std::min(kCellRows, tile.rows - row), tile.columns, tile.pitch};
      float start[2][kCellRows];
      for (int k = 0; k < 2; ++k) {
        for (int64_t i = 0; i < kCellRows; ++i) start[k][i] = rows.start[row + std::min(i, strip.rows - 1)][k];
      }
      Tables tables;
      if (FindTables(job.in, rows, start, strip.columns, tables)) {
        Sample(job, strip, rows, start, tables);
        continue;
      }
      for (int64_t i = 0; i < strip.rows; ++i) GatherRun<kTaps>(job, {tile.n, strip.RowStart(i), 1, tile.columns, 0});
    }
  }

 private:
  static HWY_INLINE Vec<float> FirstTap(Vec<float> x) { return kTaps == 1 ? hn::Round(x) : hn::Floor(x); }

  // Returns false if the cells are too large. Each coordinate is least at one of a cell's corners.
  static HWY_INLINE bool FindTables(const Layout& in, const Rows& rows, const float (&start)[2][kCellRows],
                                    int64_t columns, Tables& tables) {
    int64_t sides[2];
    float least[2];
    for (int k = 0; k < 2; ++k) {
      least[k] = std::min({start[k][0], start[k][1], start[k][2], start[k][3]});
      float extent = 0;  // a sum keeps a NaN
      for (int i = 1; i < kCellRows; ++i) extent += std::fabs(start[k][i] - start[k][i - 1]);
      sides[k] = CellSide(extent, rows.slope[k], kTaps);
      if (sides[k] > kByteTableSide) return false;
    }
    tables.rows = sides[1];
    for (int64_t cell = 0; cell * kCellColumns < columns; cell += kLanes) {
      Vec<int32_t> corner[2];
      auto is_blank = hn::MaskFalse(kFloats);
      for (int k = 0; k < 2; ++k) {
        const float first = rows.column[cell * kCellColumns] + (rows.slope[k] < 0 ? float{kCellColumns - 1} : 0);
        const auto column = hn::MulAdd(hn::Iota(kFloats, 0), hn::Set(kFloats, kCellColumns), hn::Set(kFloats, first));
        const auto tap = FirstTap(hn::MulAdd(column, hn::Set(kFloats, rows.slope[k]), hn::Set(kFloats, least[k])));
        const auto splat = [](int64_t value)
                               ORTOPS_INLINE_LAMBDA { return hn::Set(kFloats, static_cast<float>(value)); };
        is_blank = hn::Or(is_blank, hn::Or(hn::Le(tap, splat(-sides[k])), hn::Ge(tap, splat(in.size[k]))));
        corner[k] = RoundOrLowest(hn::Clamp(tap, splat(0), splat(in.size[k] - (k == 0 ? kByteTableSide : sides[1]))));
        hn::Store(hn::Or(corner[k], hn::ShiftLeft<16>(corner[k])), kInts, tables.corner[k] + cell);
      }
      const auto first = hn::MulAdd(corner[1], hn::Set(kInts, static_cast<int32_t>(in.size[0])), corner[0]);
      hn::Store(hn::Or(first, hn::IfThenElseZero(hn::RebindMask(kInts, is_blank), hn::SignBit(kInts))), kInts,
                tables.first + cell);
    }
    return true;
  }

  static HWY_INLINE void Sample(const SampleJob& job, const Tile strip, const Rows& rows,
                                const float (&start)[2][kCellRows], const Tables& tables) {
    const int64_t width = job.in.size[0];
    const int64_t table_rows = tables.rows;
    const auto* image = ChannelOf<int8_t>(job, strip.n, 0);
    int8_t* to = static_cast<int8_t*>(job.output) + job.out.At(strip.n, 0, strip.first);
    const auto ahead = [&](int k) { return static_cast<int64_t>((start[k][1] - start[k][0]) * kShuffledLeadRows); };
    const int64_t lead = ahead(0) + (ahead(1) + table_rows / 2) * width;
    for (uint64_t point = 0; point < static_cast<uint64_t>(strip.columns); point += kLanes, to += kLanes) {
      const uint64_t cell = point / kCellColumns;
      const auto turn = static_cast<int64_t>(point / kLanes % kCellRows);  // cells that share lines take turns at them
      Prefetch(to, (2 * kCellRows + turn) * strip.pitch);
      const auto store = [&](Bytes values) ORTOPS_INLINE_LAMBDA {
        Store(values, to, strip.pitch, strip.rows, strip.columns - static_cast<int64_t>(point));
      };
      if ((tables.first[cell] & tables.first[cell + kCells - 1]) < 0) {
        store(hn::Zero(kBytes));
        continue;
      }
      Block<float, 2, 2> weights[kCellRows];
      Bytes place[2];
      HWY_UNROLL(2)
      for (int k = 0; k < 2; ++k) {
        Vec<int32_t> taps[kCellRows];
        HWY_UNROLL(4)
        for (int i = 0; i < kCellRows; ++i) {
          const auto x = hn::MulAdd(hn::Load(kFloats, rows.column + point), hn::Set(kFloats, rows.slope[k]),
                                    hn::Set(kFloats, start[k][i]));
          taps[i] = RoundOrLowest(kTaps == 1 ? x : FirstTap(x));
          if constexpr (kTaps == 2) {
            const auto t = hn::Sub(x, FirstTap(x));
            hn::Store(hn::Sub(hn::Set(kFloats, 1), t), kFloats, weights[i].weight[k][0]);
            hn::Store(t, kFloats, weights[i].weight[k][1]);
          }
        }
        const auto corner = ForCells<int16_t>(
            [&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::Set(kInts, tables.corner[k][cell + i]); });
        place[k] =
            hn::ReorderDemote2To(kBytes, hn::SaturatedSub(hn::ReorderDemote2To(kShorts, taps[0], taps[1]), corner),
                                 hn::SaturatedSub(hn::ReorderDemote2To(kShorts, taps[2], taps[3]), corner));
      }
      const int8_t* firsts[kCells];
      for (int64_t i = 0; i < kCells; ++i) {
        firsts[i] = image + (tables.first[cell + i] & INT32_MAX);
        Prefetch(firsts[i], lead + turn * width);
      }
      const Windows windows = LookUp(firsts, width, table_rows, place);
      store(kTaps == 1 ? windows.pixels[0][0] : BlendBytes(windows.pixels, weights));
    }
  }

  // Each point takes every row of the table until it has had its own.
  static HWY_INLINE Windows LookUp(const int8_t* const (&firsts)[kCells], int64_t width, int64_t rows,
                                   const Bytes (&place)[2]) {
    const Bytes one = hn::Set(kBytes, 1);
    // A shuffle gives 0 where the top bit is set, which this does from the table's end on.
    const auto column = [](Bytes x) ORTOPS_INLINE_LAMBDA {
      const Tag<uint8_t> d;
      return hn::BitCast(kBytes, hn::SaturatedAdd(hn::BitCast(d, x), hn::Set(d, 128 - kByteTableSide)));
    };
    const Bytes left = column(place[0]);
    const Bytes right = column(hn::SaturatedAdd(place[0], one));
    const Bytes below = hn::SaturatedAdd(place[1], one);
    Bytes passed = hn::Set(kBytes, -1);   // the row before the one at hand
    Bytes upper_left = hn::Zero(kBytes);  // GCC would keep an array in memory
    Bytes upper_right = upper_left;
    Bytes lower_left = upper_left;
    Bytes lower_right = upper_left;
    const auto take = [&](Bytes on_left, Bytes on_right) ORTOPS_INLINE_LAMBDA {
      const auto upper = hn::Gt(place[1], passed);
      const auto lower = hn::Gt(below, passed);
      upper_left = hn::IfThenElse(upper, on_left, upper_left);
      upper_right = hn::IfThenElse(upper, on_right, upper_right);
      lower_left = hn::IfThenElse(lower, on_left, lower_left);
      lower_right = hn::IfThenElse(lower, on_right, lower_right);
      passed = hn::Add(passed, one);
    };
    int64_t at = 0;
    do {
      const Bytes row =
          ForCells<int8_t>([&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::LoadDup128(kBytes, firsts[i] + at); });
      take(hn::TableLookupBytesOr0(row, left), hn::TableLookupBytesOr0(row, right));
    } while ((at += width) < rows * width);
    take(hn::Zero(kBytes), hn::Zero(kBytes));
    return {{{upper_left, upper_right}, {lower_left, lower_right}}};
  }

  // The view of one row of the cells.
  template <int kRow>
  struct RowOfCells {
    struct Steps {
      static HWY_INLINE int64_t Step(int /*axis*/, int k) { return k; }
    } window;
    const Bytes (&pixels)[2][2];

    static HWY_INLINE Vec<float> Pick(const float* lanes) { return hn::Load(kFloats, lanes); }

    HWY_INLINE void Row(int64_t at, Vec<float> (&row)[2]) const {
      constexpr int32_t kFirst = 4 * kRow - 256;  // the three upper bytes are 0
      const auto widen =
          hn::BitCast(kBytes, hn::Dup128VecFromValues(kInts, kFirst, kFirst + 1, kFirst + 2, kFirst + 3));
      for (int k = 0; k < 2; ++k) {
        row[k] = hn::ConvertTo(kFloats, hn::BitCast(kInts, hn::TableLookupBytesOr0(pixels[at][k], widen)));
      }
    }
  };

  static HWY_INLINE Bytes BlendBytes(const Bytes (&pixels)[2][2], const Block<float, 2, 2> (&weights)[kCellRows]) {
    Vec<int32_t> sums[kCellRows];
    ForEachOfFour([&](auto row) ORTOPS_INLINE_LAMBDA {
      sums[row] = RoundOrLowest(Blend<false>(RowOfCells<decltype(row)::value>{{}, pixels}, weights[row]));
    });
    return hn::BitCast(kBytes, hn::ReorderDemote2To(Tag<uint8_t>(), hn::ReorderDemote2To(kShorts, sums[0], sums[1]),
                                                    hn::ReorderDemote2To(kShorts, sums[2], sums[3])));
  }

  static HWY_INLINE void Store(Bytes values, int8_t* to, int64_t pitch, int64_t rows, int64_t columns) {
    HWY_ALIGN static constexpr int32_t kByRow[2][16] = {{0, 4, 1, 5, 2, 6, 3, 7},
                                                        {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}};
    HWY_ALIGN int32_t by_row[kCellRows][kLanes / 4];
    hn::Store(hn::TableLookupLanes(hn::BitCast(kInts, values), hn::SetTableIndices(kInts, kByRow[kCells - 1])), kInts,
              by_row[0]);
    if (HWY_UNLIKELY(rows < kCellRows || columns < kLanes)) {
      const hn::CappedTag<int8_t, kLanes> d;
      for (int64_t row = 0; row < rows; ++row) {
        const auto bytes = hn::Load(d, reinterpret_cast<const int8_t*>(by_row[row]));
        columns < kLanes ? StoreFirst(bytes, d, to + row * pitch, columns) : hn::StoreU(bytes, d, to + row * pitch);
      }
      return;
    }
    for (int64_t row = 0; row < kCellRows; ++row) std::memcpy(to + row * pitch, by_row[row], kLanes);
  }
};

}  // namespace

void RunShuffled(const SampleJob& job, Host& host) {
  const auto run = job.sampling.mode == Mode::kNearest ? Shuffler<1>::Run : Shuffler<2>::Run;
  ForEachSteppedTile(job, host, [&](const Tile& tile) { run(job, tile); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
