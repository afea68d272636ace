#include "cpp_ops/cpu/engine/piece.h"

#include "cpp_ops/cpu/engine/lists.h"

namespace ortops::cpu {
namespace {

// An output with fewer taps repeats its last and shares out that weight, because one of 0 would turn Inf into NaN.
template <class Real>
Real SharedWeight(const AxisTaps<Real>& taps, int64_t output, int64_t k) {
  const bool is_repeated = taps.counts != nullptr && k + 1 == taps.counts[output];
  return is_repeated ? taps.Weight(output, k) / static_cast<Real>(taps.most - k) : taps.Weight(output, k);
}

}  // namespace

template <class Real>
void PieceTables<Real>::ListPixels(Piece<Real>& piece) const {
  RowList<Real> list(piece.pixels, line.x.most, false, workspace);
  const int64_t stride = line.geometry.x.in_stride;
  // As from a ring that starts at the piece's first input, and never wraps.
  list.ListWrites({line.x, 0, 0, Turn::kShared, INT64_MAX, stride}, piece.first, piece.first + piece.pixels,
                  {piece.first_input, 0});
  piece.pixel_taps = list.Taps();
}

template <class Real>
void PieceTables<Real>::ListElements(Piece<Real>& piece) const {
  Require(piece.span <= INT32_MAX, "the taps of one pixel lie 2^31 elements or more apart");
  const AxisTaps<Real> x = line.x;
  const AxisTaps<Real> depth = line.depth;
  const int64_t length = piece.pixels * depth.length;
  const int64_t stride = DivideUp(length, line.kernels.lanes) * line.kernels.lanes;
  const int64_t x_stride = line.geometry.x.in_stride;
  ElementTaps<Real>& table = piece.elements = {length,
                                               stride,
                                               line.Taps(),
                                               workspace.Take<int32_t>(line.Taps() * stride),
                                               line.Mixes() ? workspace.Take<Real>(line.Taps() * stride) : nullptr,
                                               nullptr,
                                               nullptr};
  const int64_t channels = depth.length;
  for (int64_t k = 0; k < x.most; ++k) {
    // Tap k of each pixel goes where that of its first element belongs, and those of all elements follow from it.
    int32_t* starts = table.indices + k * depth.most * stride;
    Real* shares = line.Mixes() ? table.weights + k * depth.most * stride : nullptr;
    const auto list = [&, origin = piece.first_input](const AxisTaps<Real>& taps) {
      for (int64_t i = piece.first, at = 0; at < length; ++i, at += channels) {
        const int64_t own = taps.counts != nullptr ? std::min(k, taps.counts[i] - 1) : k;
        starts[at] = static_cast<int32_t>((taps.Tap(i, own) - origin) * x_stride);
        if (shares != nullptr) shares[at] = SharedWeight(taps, i, own);
      }
    };
    // The usual table gets a copy of the loop without its tests.
    const bool is_usual = x.counts == nullptr && x.first != nullptr && x.weights != nullptr && shares != nullptr;
    is_usual ? list({x.length, x.most, x.last, x.spacing, x.first, nullptr, x.weights}) : list(x);
    for (int64_t tap = depth.most - 1; tap >= 0; --tap) {
      int32_t* indices = starts + tap * stride;
      Real* weights = shares != nullptr ? shares + tap * stride : nullptr;
      for (int64_t c = channels - 1; c >= 0; --c) {
        const int64_t own = std::min(tap, depth.Count(c) - 1);
        const auto offset = static_cast<int32_t>(depth.Tap(c, own) * line.geometry.depth.in_stride);
        const Real weight = SharedWeight(depth, c, own);
        if (tap + c + offset == 0 && weight == 1) continue;
        for (int64_t at = 0; at < length; at += channels) {
          indices[at + c] = starts[at] + offset;
          if (weights != nullptr) weights[at + c] = weight * shares[at];
        }
      }
      std::fill(indices + length, indices + stride, indices[length - 1]);
      if (weights != nullptr) std::fill(weights + length, weights + stride, 0);
    }
  }
}

template <class Real>
void PieceTables<Real>::ListReaches(Piece<Real>& piece) const {
  ElementTaps<Real>& table = piece.elements;
  const int64_t vectors = table.taps * table.stride / (line.kernels.lanes * 4 / int64_t{sizeof(Real)});
  table.bases = workspace.Take<int32_t>(vectors);
  table.reaches = workspace.Take<uint8_t>(vectors);
  line.kernels.template Of<Real>().classify(table);
}

// The loads may start before the piece, but stay inside the row.
template <class Real>
void PieceTables<Real>::ListWords(Piece<Real>& piece, int64_t word_vectors) const {
  ElementTaps<Real>& table = piece.elements;
  const auto size = static_cast<int64_t>(SizeOf(line.stage.in_type));
  const int64_t lanes = word_vectors > 1 ? line.kernels.lanes : 4;  // that share a load
  const int64_t last = std::max(piece.span - word_vectors * 4 * lanes / size, -piece.in_offset);
  table.bases = workspace.Take<int32_t>(table.stride);
  for (int64_t i = 0; i < table.stride; i += lanes) {
    const int64_t base = std::min<int64_t>(*std::min_element(table.indices + i, table.indices + i + lanes), last);
    std::fill_n(table.bases + i, lanes, static_cast<int32_t>(base * size));
  }
}

template <class Real>
void PieceTables<Real>::ListRuns(Piece<Real>& piece, const int64_t* channels, int64_t pitch) const {
  const AxisTaps<Real> x = line.x;
  const auto size = static_cast<int64_t>(SizeOf(line.stage.in_type));
  const int64_t lanes = line.kernels.lanes * 4 / int64_t{sizeof(Real)};
  const int64_t stride = line.geometry.x.in_stride;
  const int64_t taps = x.most == 2 ? 2 : 4;
  const int64_t padded = DivideUp(piece.pixels, lanes) * lanes;
  auto* starts = workspace.Take<int32_t>(padded);
  auto* weights = workspace.Take<Real>(padded * taps);
  const int64_t last = (x.last * stride + line.depth_span - RunBytes(taps * stride * size) / size) / stride;
  const auto is_edge = [&](int64_t i) { return x.first[piece.first + i] < 0 || x.first[piece.first + i] > last; };
  int64_t edge_count = 0;
  for (int64_t first = 0; first < padded; first += lanes) {
    for (int64_t lane = 0; lane < lanes; ++lane) {
      const int64_t i = piece.first + std::min(first + lane, piece.pixels - 1);
      starts[first + lane] =
          static_cast<int32_t>((std::clamp<int64_t>(x.first[i], 0, last) - piece.first_input) * stride);
      for (int64_t k = 0; k < taps; ++k)
        weights[first * taps + k * lanes + lane] = k < x.most ? x.weights[i * x.most + k] : 0;
    }
  }
  for (int64_t i = 0; i < piece.pixels; ++i) edge_count += is_edge(i) ? 1 : 0;
  auto* edges = workspace.Take<int64_t>(edge_count);
  for (int64_t i = 0, listed = 0; listed < edge_count; ++i) {
    if (is_edge(i)) edges[listed++] = i;
  }
  // Pixels with cache lines of their own keep the memory busy alone.
  const double apart = line.InputsPerPixel() * static_cast<double>(size);
  const bool prefetches = line.stage.in_elements * size > kCachedBytes && apart <= kCacheLine;
  const auto prefetched = static_cast<int64_t>(prefetches ? apart * static_cast<double>(lanes) : 0);
  piece.runs = {x,     piece.first, piece.pixels, piece.first_input, stride, taps,      line.depth.length, channels,
                pitch, prefetched,  starts,       weights,           edges,  edge_count};
}

// The window moves on when the next pixel's taps leave it, and keeps what it has of them.
template <class Real>
void PieceTables<Real>::ListTurns(Piece<Real>& piece, const int64_t* channels, int64_t pitch) const {
  const int64_t stride = line.geometry.x.in_stride;
  const int64_t block = 4 * line.kernels.lanes;  // the most columns that are turned together
  const int64_t columns =
      std::min(std::max(kTurnedColumns, 3 * ((line.x.most - 1) * stride + line.depth_span) + block), piece.span);
  const int64_t group = TurnedGroup(std::is_integral_v<Real>, line.kernels.lanes);
  std::vector<TurnedRun>& runs = piece.turned_runs;
  runs.reserve(DivideUp(piece.pixels, group) + 2 * piece.span / columns);
  int64_t begin = 0;  // of the columns in the window
  int64_t end = 0;
  for (int64_t x = piece.first; x < piece.first + piece.pixels; ++x) {
    const int64_t low = (line.x.first[x] - piece.first_input) * stride;
    const int64_t high = low + (line.x.Count(x) - 1) * stride + line.depth_span;
    if (low < begin || high > end) {
      const int64_t start = low < begin ? std::max<int64_t>(high - columns, 0) : low;
      const int64_t kept = low < begin ? 0 : std::max<int64_t>(end - low, 0);
      const int64_t room = columns - kept;
      const int64_t left = piece.span - start - kept;
      const int64_t added = left <= room ? left : low < begin ? room : room - room % block;
      runs.push_back({x, x, start, start - begin, kept, added});
      begin = start, end = start + kept + added;
    } else if ((x - piece.first) % group == 0) {
      runs.push_back({x, x, begin, 0, 0, 0});
    }
    ++runs.back().end;
  }
  piece.turned = {line.x,     piece.first, piece.pixels,      piece.first_input,
                  piece.span, stride,      line.depth.length, channels,
                  pitch,      columns,     runs.data(),       runs.data() + runs.size()};
}

template struct PieceTables<float>;
template struct PieceTables<double>;
template struct PieceTables<int32_t>;

}  // namespace ortops::cpu
