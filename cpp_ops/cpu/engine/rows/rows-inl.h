// The row kernels of one instruction set, and the loads that they share.
#if defined(ORTOPS_CPU_ENGINE_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_ENGINE_ROWS_INL_H_
#undef ORTOPS_CPU_ENGINE_ROWS_INL_H_
#else
#define ORTOPS_CPU_ENGINE_ROWS_INL_H_
#endif

#include "cpp_ops/cpu/engine/row_kernels.h"
#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// A weighted sum of rows. Without taps, it is the first as it is.
struct Source {
  int64_t taps;
  const float* const* rows;
  const float* weights;
};

template <class Real>
void MixRows(const MixCall<Real>& call);
template <class Real>
void Classify(ElementTaps<Real>& taps);
template <class Real>
void LookUp(const AlongCall<Real>& call, const ElementTaps<Real>& taps);
template <class Real>
void Fetch(const AlongCall<Real>& call, const ElementTaps<Real>& taps);
template <class Real>
void TurnRows(const AlongCall<Real>& call, const TurnedTaps<Real>& taps, Real* window);
template <class Real>
void GatherPixels(const TappedCall<Real>& call, const PixelRuns<Real>& runs, Real* spare);
void LookUpWords(const TappedCall<float>& call, const ElementTaps<float>& taps, int64_t vectors);
void MixAndLookUp(const MixCall<float>& call, const ElementTaps<float>& taps);
void LookUpCorners(const TappedCall<float>& call, const ElementTaps<float>& taps);
void FetchCorners(const TappedCall<float>& call, const ElementTaps<float>& taps);
void RunSteps(const Program& program, int64_t channel, const float* from, int64_t count, void* to);
void MixIntoSteps(const Program& program, int64_t channel, const MixCall<float>& call, void* to);
// Returns whether the row is one that the program's shortcut takes.
bool TakeShortcut(const Program& program, const Source& source, int64_t count, void* to);
void Softmax(float* planes, int64_t channels, int64_t pitch, int64_t count);
void SoftmaxOfPixels(float* pixels, int64_t channels, int64_t count);
void Interleave(const float* planes, const int64_t* picks, int64_t pitch, int64_t channels, int64_t count,
                float* pixels);
void Deinterleave(const float* pixels, int64_t channels, int64_t count, float* planes, int64_t pitch);
void HalveRows(const HalveCall& call);
void MakeWindows(const WindowsCall& given);
void PickLines(const PickCall& call);
void StreamBytes(const std::byte* from, int64_t bytes, std::byte* to);

// SSE2 shuffles by a table through memory.
inline constexpr bool kShuffles = HWY_TARGET != HWY_SSE2 && HWY_TARGET != HWY_EMU128;

template <class Real, class T>
HWY_INLINE Vec<Real> Converted(hn::Vec<StoredTag<T, Real>> stored) {
  if constexpr (std::is_same_v<T, Real> || std::is_class_v<T>) {
    return WidenLanes<T, Real>(stored);
  } else if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(Tag<Real>(), stored);
  } else {
    return Converted<Real, int32_t>(hn::PromoteTo(Tag<int32_t>(), stored));
  }
}

template <class Real, class T>
HWY_INLINE Vec<Real> LoadAs(const T* from) {
  return Converted<Real, T>(hn::LoadU(StoredTag<T, Real>(), reinterpret_cast<const Stored<T>*>(from)));
}

// Touches only `count` elements.
template <class Real, class T>
HWY_INLINE Vec<Real> LoadAs(const T* from, int64_t count) {
  return Converted<Real, T>(hn::LoadN(StoredTag<T, Real>(), reinterpret_cast<const Stored<T>*>(from), count));
}

// Calls `visit` with a value of the type that rows of Real are read from.
template <class Real, class Visitor>
HWY_INLINE void VisitSource(DataType type, const Visitor& visit) {
  if constexpr (!std::is_same_v<Real, double>) {
    if (type == DataType::kUint8) return visit(uint8_t{});
    if (type == DataType::kInt8) return visit(int8_t{});
  }
  if constexpr (std::is_same_v<Real, float>) {
    if (type == DataType::kFloat16) return visit(Float16{});
    if (type == DataType::kBFloat16) return visit(BFloat16{});
    if (type == DataType::kUint16) return visit(uint16_t{});
    if (type == DataType::kInt16) return visit(int16_t{});
    if (type == DataType::kInt32) return visit(int32_t{});
  }
  visit(Real{});
}

template <class Real>
HWY_INLINE int64_t TargetOf(const RowTaps<Real>& rows, int64_t pitch, int64_t row) {
  return pitch > 0 ? row * pitch : rows.targets[row];
}

// How many elements on the taps lie that are prefetched. Near the list's end it stays what it was.
template <class Real>
HWY_INLINE void LookAhead(const RowTaps<Real>& rows, int64_t row, int64_t lead, int64_t& ahead) {
  if (row + lead < rows.rows + rows.following)
    ahead = rows.offsets[(row + lead) * rows.most] - rows.offsets[row * rows.most];
}

// Interleaves plane(0), plane(1) and so on, for up to four channels.
template <class Plane, class Real>
HWY_INLINE void StoreFewChannels(const Plane& plane, int64_t channels, Real* to) {
  const Tag<Real> d;
  if (channels == 1) hn::StoreU(plane(0), d, to);
  if (channels == 2) hn::StoreInterleaved2(plane(0), plane(1), d, to);
  if (channels == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, to);
  if (channels == 4) hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, to);
}

HWY_INLINE Vec<int32_t> RoundInRange(Vec<float> value) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  return RoundOrLowest(value);
#else
  return hn::NearestInt(value);
#endif
}

// Saturates four vectors that hold the bits of int32. Each 16 bytes get four lanes of each.
template <class T>
HWY_INLINE Vec<T> PackFours(const Vec<float>* values) {
  const Tag<int32_t> ints;
  const auto pair = [&](int k) ORTOPS_INLINE_LAMBDA {
    return hn::ReorderDemote2To(Tag<int16_t>(), hn::BitCast(ints, values[k]), hn::BitCast(ints, values[k + 1]));
  };
  return hn::ReorderDemote2To(Tag<T>(), pair(0), pair(2));
}

// The same, in order.
template <class T>
HWY_INLINE Vec<T> PackBytes(const Vec<float>* values) {
  const Tag<int32_t> ints;
  const auto packed = PackFours<T>(values);
  if constexpr (kLanes == 4) return packed;
  const auto lane = hn::Iota(ints, 0);
  const auto places =
      hn::Add(hn::ShiftLeft<2>(hn::And(lane, hn::Set(ints, kLanes / 4 - 1))), hn::ShiftRight<kLanes / 8>(lane));
  return hn::BitCast(Tag<T>(), hn::TableLookupLanes(hn::BitCast(ints, packed), hn::IndicesFromVec(ints, places)));
}

// What ONNX Runtime makes of a sum in fixed point. It clips to 0...255 even where the type is signed.
HWY_INLINE Vec<int32_t> RoundToByte(Vec<int32_t> sum, bool is_signed) {
  const Tag<int32_t> d;
  const auto whole = hn::ShiftRight<kFixedPointBits>(hn::Add(sum, hn::Set(d, 1 << (kFixedPointBits - 1))));
  const auto clipped = hn::Min(hn::Max(whole, hn::Zero(d)), hn::Set(d, 255));
  return is_signed ? hn::ShiftRight<24>(hn::ShiftLeft<24>(clipped)) : clipped;
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
