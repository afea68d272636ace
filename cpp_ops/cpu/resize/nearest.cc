// ResizeNearest. An output row gathers its input row through a table of columns, or copies the row above it.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/nearest.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/volume_rows.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/gather-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class T>
class RowPicker {
 public:
  RowPicker(const ResizeNearestJob& job, Host& host)
      : job_(job),
        indexable_(HasShortAxes(job.in) && HasShortAxes(job.out)),
        columns_(host, indexable_ ? job.out.size[0] : 0) {
    for (int64_t x = 0; indexable_ && x < job.out.size[0]; ++x) {
      columns_[x] = static_cast<int32_t>(FindNearestTap(job.axes[0], x));
    }
  }

  void Pick(int64_t volume, int64_t z, int64_t first_y, int64_t end_y) const {
    const int64_t length = job_.out.size[0] * job_.out.pixel_stride;
    const int64_t slice = FindNearestTap(job_.axes[2], z);
    T* to = static_cast<T*>(job_.output) + RowStart(job_.out, volume, z, first_y);
    for (int64_t y = first_y, previous = -1; y < end_y; ++y, to += length) {
      const int64_t row = FindNearestTap(job_.axes[1], y);
      if (row == previous) {
        std::copy_n(to - length, length, to);
      } else {
        PickColumns(static_cast<const T*>(job_.image) + RowStart(job_.in, volume, slice, row), to);
      }
      previous = row;
    }
  }

 private:
  HWY_INLINE void PickColumns(const T* from, T* to) const {
    const int64_t depth = job_.in.pixel_stride;
    const int64_t width = job_.out.size[0];
    if (depth > 1 || !indexable_) {
      for (int64_t x = 0; x < width; ++x) {
        std::copy_n(from + (indexable_ ? columns_[x] : FindNearestTap(job_.axes[0], x)) * depth, depth, to + x * depth);
      }
      return;
    }
    int64_t x = 0;
    for (; x + kLanes <= width; x += kLanes) CopyGathered(from, &columns_[x], to + x);
    for (; x < width; ++x) to[x] = from[columns_[x]];
  }

  const ResizeNearestJob& job_;
  bool indexable_;  // by a table of int32
  Table<int32_t> columns_;
};

}  // namespace

void Run(const ResizeNearestJob& job, Host& host) {
  VisitBits(job.type, [&](auto zero) {
    const RowPicker<decltype(zero)> picker(job, host);
    ParallelRows(host, job, job.out, [&](auto... part) { picker.Pick(part...); });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
