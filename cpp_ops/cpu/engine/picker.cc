#include "cpp_ops/cpu/engine/picker.h"

#include <cstring>

#include "cpp_ops/cpu/engine/row_kernels.h"
#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {
namespace {

constexpr int64_t kMostAxes = 64;  // each has at least two outputs

// In bytes.
struct PickedAxis {
  int64_t length = 1, in_stride = 0, out_stride = 0;
  int64_t* sources = nullptr;  // null where they lie `in_stride` apart

  int64_t Source(int64_t i) const { return sources != nullptr ? sources[i] : i * in_stride; }
};

// Whether outputs 2i and 2i + 1 are input i. The coordinates are exact, so one pair tells.
bool Doubles(const Stage& stage, const StageAxis& axis) {
  const Transformation mode = stage.transformation;
  const auto input_of = [&](float output) { return NearestTo(CoordinateOf(axis, mode, output), 4, axis.rounding); };
  return axis.filter == AxisFilter::kNearest && axis.scale == 2 && axis.resized == 2 * axis.in && axis.in < (1 << 20) &&
         mode != Transformation::kAlignCorners && mode != Transformation::kCropAndResize && axis.start % 2 == 0 &&
         axis.kept % 2 == 0 && input_of(2) == 1 && input_of(3) == 1;
}

class Picker {
 public:
  Picker(const Stage& stage, Box box, const void* input, void* output, const RowKernels& kernels, Workspace& workspace)
      : kernels_(kernels), workspace_(workspace) {
    const auto size = static_cast<int64_t>(SizeOf(stage.in_type));
    Simplify(stage, &StageAxis::out_stride, box);
    run_ = size;
    if (const StageAxis* last = box.axes.empty() ? nullptr : &box.axes.back();
        last != nullptr && IsPlain(*last) && last->in_stride == 1 && last->out_stride == 1) {
      run_ *= last->kept;
      box.axes.pop_back();
    }
    TakeDoubledAxes(stage, box);
    axes_.reserve(2 * box.axes.size() + 1);
    int64_t offset = box.in_offset * size;
    for (const StageAxis& axis : box.axes) {
      PickedAxis picked{axis.kept, axis.in_stride * size, axis.out_stride * size};
      lines_ *= axis.kept;
      if (Doubles(stage, axis) && axis.kept > 2) {  // it is two axes without tables
        offset += axis.start / 2 * picked.in_stride;
        axes_.push_back({axis.kept / 2, picked.in_stride, 2 * picked.out_stride});
        axes_.push_back({2, 0, picked.out_stride});
        continue;
      }
      picked.sources = MakeTaps<float>(stage, axis, kernels, workspace).first;
      for (int64_t i = 0; picked.sources != nullptr && i < picked.length; ++i) picked.sources[i] *= picked.in_stride;
      axis.kept == 1 ? void(offset += picked.Source(0)) : axes_.push_back(picked);
    }
    call_.from = static_cast<const std::byte*>(input) + offset;
    call_.end = static_cast<const std::byte*>(input) + stage.in_elements * size;
    call_.to = static_cast<std::byte*>(output) + box.out_offset * size;
    if (!call_.doubles) ListUnits();
    call_.streams = call_.doubles && stage.out_elements * size >= kStreamedCopyBytes;
    if (!call_.doubles && kernels.shuffles && run_ < kCopiedRunBytes && lines_ >= kFewestBlockUses) ListBlocks();
    int64_t bytes = call_.unit * call_.units;
    for (auto axis = axes_.rbegin(); axis != axes_.rend() && axis->out_stride == bytes; ++axis) bytes *= axis->length;
    is_dense_ = bytes == call_.unit * call_.units * lines_;
    if (axes_.empty()) axes_.push_back({});
  }

  void Run(Host& host) const {
    if (lines_ == 1 && call_.units == 1) {
      return ParallelRanges(host, call_.unit, kCopyTaskBytes, [&](int64_t begin, int64_t end) {
        if (call_.unit >= kStreamedCopyBytes) return kernels_.stream(call_.from + begin, end - begin, call_.to + begin);
        std::memcpy(call_.to + begin, call_.from + begin, end - begin);
      });
    }
    const int64_t work = (call_.doubles      ? 0
                          : call_.blocks > 0 ? call_.blocks
                                             : call_.units) *
                             kernels_.lanes +
                         call_.unit * call_.units / 4 + kRowCost;
    ParallelRanges(host, lines_, std::max(kResizeTaskElements / work, lines_ / kMostResizeTasks),
                   [&](int64_t begin, int64_t end) { PickLines(begin, end); });
  }

 private:
  // A line is as many of the innermost axes as make it worth a call.
  void ListUnits() {
    call_.unit = run_ >= kCopiedRunBytes ? run_ : std::min<int64_t>(run_ & -run_, 8);
    int64_t units = run_ / call_.unit;
    auto* offsets = workspace_.Take<int64_t>(units);
    for (int64_t i = 0; i < units; ++i) offsets[i] = i * call_.unit;
    for (bool is_first = true; !axes_.empty() && axes_.back().out_stride == units * call_.unit; is_first = false) {
      const PickedAxis& axis = axes_.back();
      const int64_t length = axis.length;
      // Listing a unit takes as long as starting a line.
      const bool pays = lines_ / length >= std::max(kFewestTableUses, is_first ? 0 : units) &&
                        length * units * call_.unit <= kLongestPickedLine;
      if (is_first ? !pays && (units > 1 || axis.sources == nullptr) : !pays || units * call_.unit >= kPickedLineBytes)
        break;
      auto* longer = workspace_.Take<int64_t>(units * length);
      for (int64_t k = 0; k < units; ++k) {
        for (int64_t i = 0; i < length; ++i) longer[i * units + k] = axis.Source(i) + offsets[k];
      }
      offsets = longer;
      units *= length;
      lines_ /= length;
      axes_.pop_back();
    }
    call_.units = units;
    call_.offsets = offsets;
  }

  // The commonest resize in networks needs no tables.
  void TakeDoubledAxes(const Stage& stage, Box& box) {
    if (box.axes.empty() || run_ > 4 || run_ == 3) return;
    const auto size = static_cast<int64_t>(SizeOf(stage.in_type));
    const StageAxis x = box.axes.back();
    if (!Doubles(stage, x) || x.in_stride * size != run_ || x.out_stride * size != run_ || x.kept * run_ < 16) return;
    call_.doubles = true, call_.unit = run_, call_.units = x.kept;
    box.in_offset += x.start / 2 * x.in_stride;
    box.axes.pop_back();
    if (box.axes.empty() || !Doubles(stage, box.axes.back())) return;
    StageAxis& y = box.axes.back();
    call_.twin = y.out_stride * size;
    y = {AxisFilter::kCopy, y.in, y.in, y.start / 2, y.kept / 2, y.in_stride, 2 * y.out_stride};
    Simplify(stage, &StageAxis::out_stride, box);
  }

  // Each block takes as many units as lie within its width.
  void ListBlocks() {
    const int64_t unit = call_.unit;
    const int64_t* offsets = call_.offsets;
    const auto [lowest, highest] = std::minmax(offsets[0], offsets[call_.units - 1]);
    const bool has_far_pixels = run_ > unit && highest - lowest >= kNarrowBlockStep * unit * call_.units;
    const bool is_wide = unit >= 4 && !has_far_pixels;
    int64_t width = is_wide ? 4 * kernels_.lanes : 16;
    const int64_t most = MostBlocks(call_.units, is_wide ? width / unit : 0, run_ > unit);
    // A store that spills less crosses fewer cache lines.
    while (width > 16 && std::max(highest - lowest + unit, call_.units * unit) <= width / 2) width /= 2;
    call_.block_bytes = width;
    auto* sources = workspace_.Take<int64_t>(most);
    auto* targets = workspace_.Take<int64_t>(most + 1);
    int64_t blocks = 0;
    for (int64_t first = 0, end = 0; first < call_.units; first = end, ++blocks) {
      if (blocks == most) return;
      int64_t low = offsets[first];
      int64_t high = low;
      for (end = first + 1; end < std::min(call_.units, first + width / unit); ++end) {
        if (std::max(high, offsets[end]) - std::min(low, offsets[end]) + unit > width) break;
        low = std::min(low, offsets[end]), high = std::max(high, offsets[end]);
      }
      sources[blocks] = low;
      targets[blocks] = first * unit;
      call_.reach = std::max(call_.reach, low + width);
    }
    targets[blocks] = call_.units * unit;
    auto* patterns = workspace_.Take<std::byte>(blocks * width);
    std::memset(patterns, 0, blocks * width);
    const auto fill = [&](auto lane) {
      using Lane = decltype(lane);
      constexpr int64_t kSize = sizeof(Lane);
      for (int64_t block = 0, i = 0; block < blocks; ++block) {
        auto* pattern = reinterpret_cast<Lane*>(patterns + block * width);
        for (; i * unit < targets[block + 1]; ++i) {
          for (int64_t at = 0; at < unit; at += kSize)
            *pattern++ = static_cast<Lane>((offsets[i] + at - sources[block]) / kSize);
        }
      }
    };
    width > 16 ? fill(int32_t{}) : fill(uint8_t{});
    call_.blocks = blocks, call_.block_sources = sources, call_.block_targets = targets, call_.patterns = patterns;
  }

  void PickLines(int64_t begin, int64_t end) const {
    const size_t last = axes_.size() - 1;
    int64_t indices[kMostAxes];
    for (int64_t k = static_cast<int64_t>(last), rest = begin; k >= 0; --k) {
      indices[k] = rest % axes_[k].length;
      rest /= axes_[k].length;
    }
    int64_t sources[kListedRows];
    int64_t targets[kListedRows];
    PickCall call = call_;
    call.sources = sources, call.targets = targets;
    const PickedAxis inner = axes_[last];
    const int64_t spilled = DivideUp(call.block_bytes, call.unit * call.units);
    for (; begin < end; begin += call.lines) {
      call.lines = std::min(kListedRows, end - begin);
      for (int64_t line = 0; line < call.lines;) {
        int64_t source = 0;
        int64_t target = 0;
        for (size_t k = 0; k < last; ++k) {
          source += axes_[k].Source(indices[k]);
          target += indices[k] * axes_[k].out_stride;
        }
        int64_t i = indices[last];
        for (const int64_t stop = std::min(inner.length, i + call.lines - line); i < stop; ++i, ++line) {
          sources[line] = source + inner.Source(i);
          targets[line] = target + i * inner.out_stride;
        }
        indices[last] = i;
        for (size_t k = last; k > 0 && indices[k] == axes_[k].length; --k) indices[k] = 0, ++indices[k - 1];
      }
      call.spilling_lines = is_dense_ ? end - begin - spilled : 0;
      kernels_.pick(call);
    }
    if (call.streams) kernels_.finish_streaming();
  }

  const RowKernels& kernels_;
  Workspace& workspace_;
  std::vector<PickedAxis> axes_;  // outside a line, from the outermost
  int64_t run_ = 1, lines_ = 1;
  bool is_dense_ = false;
  PickCall call_{};
};

}  // namespace

void Pick(const Stage& stage, Box box, const void* input, void* output, const RowKernels& kernels, ScratchPool& pool) {
  StackWorkspace<kTableBytes> tables(pool);
  Picker(stage, std::move(box), input, output, kernels, tables).Run(pool.host);
}

}  // namespace ortops::cpu
