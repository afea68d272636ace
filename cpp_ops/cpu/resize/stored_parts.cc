#include "cpp_ops/cpu/resize/stored_parts.h"

#include "cpp_ops/cpu/engine/engine.h"
#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {
namespace {

constexpr size_t kAxes = 2 + kMaxRank;  // the batch, the channels, z, y and x

// Lets a task run the engine on its own thread.
class TaskHost final : public Host {
 public:
  explicit TaskHost(Workspace& workspace) : workspace_(workspace) {}
  void* Scratch(size_t bytes) override { return workspace_.Take<std::byte>(static_cast<int64_t>(bytes)); }
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* state) override {
    for (size_t i = 0; i < count; ++i) task(state, i);
  }
  void* Stream() override { return nullptr; }

 private:
  Workspace& workspace_;
};

// Gives the output the input's order of axes, and returns its size.
int64_t LayOut(Stage& stage, bool channels_last) {
  constexpr size_t kFromInnermost[2][kAxes] = {{4, 3, 2, 1, 0}, {1, 4, 3, 2, 0}};
  int64_t elements = 1;
  for (const size_t k : kFromInnermost[channels_last])
    stage.axes[k].out_stride = std::exchange(elements, elements * stage.axes[k].kept);
  return stage.out_elements = elements;
}

void ListPoints(const Stage& stage, size_t reduced, int64_t first,
                const std::function<void(const StoredPoints&)>& reduce) {
  int32_t offsets[kStoredPoints];
  StoredPoints points{stage.output, offsets, stage.axes[reduced].out_stride, first, 0};
  const auto flush = [&] {
    std::fill(offsets + points.count, std::end(offsets), offsets[points.count - 1]);
    reduce(points);
    points.first += std::exchange(points.count, 0);
  };
  const StageAxis* axes[] = {&stage.axes[0], &stage.axes[3 - reduced], &stage.axes[3], &stage.axes[4]};
  for (int64_t n = 0; n < axes[0]->kept; ++n) {
    for (int64_t slice = 0; slice < axes[1]->kept; ++slice) {
      for (int64_t pixel = 0; pixel < axes[2]->kept * axes[3]->kept; ++pixel) {
        offsets[points.count] =
            static_cast<int32_t>(n * axes[0]->out_stride + slice * axes[1]->out_stride + pixel * axes[3]->out_stride);
        if (++points.count == kStoredPoints) flush();
      }
    }
  }
  if (points.count > 0) flush();
}

}  // namespace

void ForEachStoredPoints(const ReducingResize& job, ChainRunner run, Host& host,
                         const std::function<void(const StoredPoints&)>& reduce) {
  const size_t reduced = job.over_depth ? 2 : 1;
  Chain whole = ChainOf(job);
  const std::vector<StageAxis>& axes = whole.stages[0].axes;
  if (job.type != DataType::kFloat64) whole.stages[0].out_type = DataType::kFloat32;
  // A part has some indices of the axis that is cut, all of those inside it, and one of each outside.
  const int64_t room = std::max<int64_t>(kStoredElements / axes[reduced].kept, 1);
  size_t cut = kAxes - 1;
  int64_t inner = 1;
  for (; cut > 0 && (cut == reduced || axes[cut].kept <= room / inner); --cut)
    inner *= cut == reduced ? 1 : axes[cut].kept;
  const int64_t length = axes[cut].kept;
  const int64_t taken = DivideUp(length, DivideUp(length, room / inner));
  const int64_t parts = DivideUp(length, taken);
  const int64_t outer = job.batch * job.out.batch_stride / axes[reduced].kept / inner / length;

  ScratchPool pool(host);
  ParallelEach(host, outer * parts, 1, [&](int64_t item) {
    const auto chain = std::make_shared<Chain>(whole);
    Stage& stage = chain->stages[0];
    stage.axes[cut].start = item % parts * taken;
    stage.axes[cut].kept = std::min(taken, length - stage.axes[cut].start);
    int64_t rest = item / parts;
    for (size_t k = cut; k-- > 0;) {
      if (k == reduced) continue;
      stage.axes[k].start = std::exchange(rest, rest / axes[k].kept) % axes[k].kept;
      stage.axes[k].kept = 1;
    }
    StackWorkspace<kTableBytes> workspace(pool);
    TaskHost task(workspace);
    stage.output = task.Scratch(LayOut(stage, job.channels_last) * SizeOf(stage.out_type));
    run({chain}, task);
    ListPoints(stage, reduced, (item / parts * length + stage.axes[cut].start) * inner, reduce);
  });
}

void PutChannelsFirst(ReducingResize& job, ChainRunner run, Host& host) {
  const auto chain = std::make_shared<Chain>(ChainOf(job));
  Stage& stage = chain->stages[0];
  for (StageAxis& axis : stage.axes) axis = {AxisFilter::kCopy, axis.in, axis.in, 0, axis.in, axis.in_stride};
  job.image = stage.output = host.Scratch(LayOut(stage, false) * SizeOf(job.type));
  run({chain}, host);
  job.channels_last = false;
  for (Layout* layout : {&job.in, &job.out}) layout->pixel_stride = 1, layout->channel_stride = layout->pixels;
}

}  // namespace ortops::cpu
