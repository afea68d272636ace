// The unit of a sampler's work, and where its input and output lie.
#if defined(ORTOPS_CPU_WORK_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_WORK_INL_H_
#undef ORTOPS_CPU_WORK_INL_H_
#else
#define ORTOPS_CPU_WORK_INL_H_
#endif

#include "cpp_ops/cpu/items.h"
#include "cpp_ops/cpu/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// An item and its plan.
template <class PlanType>
struct Work : Item {
  Work(const SampleJob& job, const Item& item, PlanType& room) : Item(item), plan(&room) { room.Make(job, tile); }

  const PlanType* plan;
};

// Calls body(work, next) for a range of items. Planning one ahead lets it prefetch.
template <class PlanType, class Body>
HWY_INLINE void ForEachWork(const SampleJob& job, const Items& items, int64_t begin, int64_t end, const Body& body) {
  PlanType plans[2];
  Work work(job, items.At(begin), plans[begin % 2]);
  for (int64_t index = begin + 1; index <= end; ++index) {
    const Work next = index < end ? Work(job, items.At(index), plans[index % 2]) : work;
    body(work, next);
    work = next;
  }
}

template <class T>
const T* ChannelOf(const SampleJob& job, int64_t n, int64_t c) {
  return static_cast<const T*>(job.image) + ChannelStart(job, n, c);
}

template <class T>
T* OutputOf(const SampleJob& job, const Tile& tile, int64_t c, int64_t row) {
  return static_cast<T*>(job.output) + OutputStart(job, tile, c, row);
}

// One channel of one tile. The pitches lead from a row of the tile to the next.
template <class T, class BlockType>
struct Pass {
  template <class PlanType>
  Pass(const SampleJob& job, const Work<PlanType>& work)
      : blocks(work.plan->blocks),
        channel(ChannelOf<T>(job, work.tile.n, work.first_channel)),
        output(OutputOf<T>(job, work.tile, work.first_channel, 0)),
        channel_pitch(work.tile.stacked ? job.in.batch_stride : 0),
        output_pitch(work.tile.stacked ? job.out.batch_stride : work.tile.pitch) {}

  void NextChannel(const SampleJob& job) {
    channel += job.in.channel_stride;
    output += job.out.channel_stride;
  }

  const BlockType* blocks;
  const T* channel;
  T* output;
  int64_t channel_pitch, output_pitch;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
