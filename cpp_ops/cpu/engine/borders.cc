#include "cpp_ops/cpu/engine/borders.h"

#include <cstring>

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/program.h"
#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {
namespace {

struct Extent {
  int64_t length, stride;
  int64_t value_stride;  // 1 on the channel axis, where the values differ along it
};

// What the steps make of the border's value: one element of the output's type, or one for each channel.
const void* ValuesOf(const Stage& stage, const Border& border, int64_t count, const RowKernels& kernels,
                     Workspace& workspace) {
  const int64_t lanes = kernels.lanes;
  const bool has_softmax = stage.softmax && *stage.softmax >= border.first_step;
  const int64_t channels = has_softmax ? stage.axes[stage.channel_axis.value_or(0)].kept : count;
  auto* values = workspace.Take<float>(channels * lanes);
  std::fill_n(values, channels * lanes, border.value);
  const Step* first = stage.after.data() + border.first_step;
  if (has_softmax) {
    const Step* softmax = stage.after.data() + *stage.softmax;
    const Program program = Bind(std::exchange(first, softmax + 1), softmax, DataType::kFloat32, {}, lanes, workspace);
    for (int64_t c = 0; c < channels; ++c) kernels.steps(program, c, values + c * lanes, 1, values + c * lanes);
    kernels.softmax(values, channels, lanes, 1);
  }
  const Program program = Bind(first, stage.after.data() + stage.after.size(), stage.out_type, {}, lanes, workspace);
  const auto size = static_cast<int64_t>(SizeOf(stage.out_type));
  auto* stored = workspace.Take<std::byte>(count * size);
  for (int64_t c = 0; c < count; ++c) {
    const int64_t source = has_softmax && !stage.softmax_picks.empty() ? stage.softmax_picks[c] : c;
    kernels.steps(program, c, values + source * lanes, 1, stored + c * size);
  }
  return stored;
}

template <class Bits>
void Fill(const Extent* extent, const Extent* end, const Bits* values, Bits* to) {
  const auto [length, stride, value_stride] = *extent;
  if (extent + 1 == end && stride == 1 && value_stride == 0) return void(std::fill_n(to, length, *values));
  if (extent + 1 == end) {
    for (int64_t i = 0; i < length; ++i) to[i * stride] = values[i * value_stride];
    return;
  }
  // Pixels whose channels differ are copied from the first ones, twice as many each time.
  const bool repeats = extent + 2 == end && value_stride == 0 && extent[1].stride == 1 && extent[1].length == stride;
  for (int64_t i = 0; i < (repeats ? 1 : length); ++i)
    Fill(extent + 1, end, values + i * value_stride, to + i * stride);
  for (int64_t done = 1; repeats && done < length; done *= 2) {
    std::copy_n(to, std::min(done, length - done) * stride, to + done * stride);
  }
}

void FillBox(std::vector<Extent> extents, DataType type, const void* values, void* output, int64_t offset, Host& host) {
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) { return a.stride > b.stride; });
  std::vector<Extent> joined;
  int64_t elements = 1;
  for (const Extent& extent : extents) {
    elements *= extent.length;
    if (extent.length == 1) continue;
    Extent* outer = joined.empty() ? nullptr : &joined.back();
    const bool joins = outer != nullptr && outer->stride == extent.length * extent.stride &&
                       outer->value_stride + extent.value_stride == 0;
    joins ? void(*outer = {outer->length * extent.length, extent.stride, 0}) : joined.push_back(extent);
  }
  if (elements == 0) return;
  if (joined.empty()) joined.push_back({1, 1, 0});
  const Extent outermost = joined[0];
  const int64_t grain = kCopyTaskBytes / 4 / (elements / outermost.length * static_cast<int64_t>(SizeOf(type)));
  VisitBits(type, [&](auto zero) {
    using Bits = decltype(zero);
    ParallelRanges(host, outermost.length, grain, [&](int64_t begin, int64_t end) {
      Extent part[64];  // each has a length of 2 or more
      std::copy(joined.begin(), joined.end(), part);
      part[0].length = end - begin;
      Fill(part, part + joined.size(), static_cast<const Bits*>(values) + begin * outermost.value_stride,
           static_cast<Bits*>(output) + offset + begin * outermost.stride);
    });
  });
}

}  // namespace

int64_t FillBorders(const Stage& stage, void* output, const RowKernels& kernels, ScratchPool& pool) {
  if (stage.borders.empty()) return 0;
  StackWorkspace<kTableBytes> workspace(pool);
  std::vector<Extent> extents;
  for (size_t k = 0; k < stage.axes.size(); ++k) {
    const bool is_picked = k == stage.channel_axis && !stage.softmax_picks.empty();
    int64_t length = is_picked ? static_cast<int64_t>(stage.softmax_picks.size()) : stage.axes[k].kept;
    for (const Border& border : stage.borders) length += border.before[k] + border.after[k];
    extents.push_back({length, stage.axes[k].out_stride, 0});
  }
  int64_t offset = 0;
  for (auto border = stage.borders.rbegin(); border != stage.borders.rend(); ++border) {
    const bool varies = UsesChannels(stage.after, border->first_step);
    int64_t count = 1;
    if (stage.channel_axis) {
      Extent& channels = extents[*stage.channel_axis];
      channels.value_stride = varies ? 1 : 0;
      count = varies ? channels.length : 1;
    }
    if (std::any_of(extents.begin(), extents.end(), [](const Extent& extent) { return extent.length == 0; })) break;
    const void* values = ValuesOf(stage, *border, count, kernels, workspace);
    // Each axis in turn loses its two ends.
    for (size_t k = 0; k < extents.size(); ++k) {
      const int64_t length = extents[k].length;
      for (const auto& [first, width] :
           {std::pair(int64_t{0}, border->before[k]), std::pair(length - border->after[k], border->after[k])}) {
        extents[k].length = width;
        if (width > 0) FillBox(extents, stage.out_type, values, output, offset + first * extents[k].stride, pool.host);
      }
      extents[k].length = length - border->before[k] - border->after[k];
      offset += border->before[k] * extents[k].stride;
    }
  }
  return offset;
}

}  // namespace ortops::cpu
