#include "cpp_ops/cpu/engine/walker.h"

#include "cpp_ops/cpu/engine/halver.h"
#include "cpp_ops/cpu/engine/plan.h"
#include "cpp_ops/cpu/parallel.h"

namespace ortops::cpu {
namespace {

template <class Real>
constexpr DataType kTypeOf = std::is_same_v<Real, float>    ? DataType::kFloat32
                             : std::is_same_v<Real, double> ? DataType::kFloat64
                                                            : DataType::kInt32;

// Each of the inner rows, for each of the outer.
template <class Real>
struct Rows {
  const RowTaps<Real>*outer, *inner;
};

// The rows of one step: the product of the lists of the inner axes, of the walked one, and of those outside.
template <class Real>
class StepRows {
 public:
  StepRows() = default;
  // With `flat`, there is only one outer row, which copies.
  StepRows(const Plan<Real>& plan, bool loads, bool flat, Workspace& workspace)
      : inner_(plan.walked == 0 ? nullptr
               : loads          ? &plan.inner_loads
                                : &plan.inner_writes),
        has_outside_(plan.walked + 1 < plan.outer.size()),
        flat_(flat) {
    const size_t end = plan.outer.size();
    const auto make = [&](int64_t rows, size_t first_axis, size_t end_axis) {
      const int64_t most = loads ? plan.MostLoadTaps(first_axis, end_axis) : plan.MostWriteTaps(first_axis, end_axis);
      return RowList<Real>(rows, most, plan.corners && !loads, workspace);
    };
    const int64_t walked_rows = loads ? plan.Walked().slots : plan.step;
    const int64_t inner_rows = inner_ != nullptr ? inner_->Taps().rows : 1;
    const int64_t outside_rows = loads ? plan.ring_rows / (inner_rows * walked_rows) : 1;
    walked = make(walked_rows, plan.walked, plan.walked + 1);
    outside_ = make(outside_rows, plan.walked + 1, end);
    joins_inner_ = inner_ != nullptr && (flat || inner_rows < kFewestPlaneRows);
    if (joins_inner_) with_inner_ = make(inner_rows * walked_rows, 0, plan.walked + 1);
    if (!has_outside_) return;
    next = make(outside_rows, plan.walked + 1, end);
    spare_ = make(outside_rows, plan.walked + 1, end);
    if (flat || (inner_ != nullptr && !joins_inner_))
      with_outside_ = make((flat ? inner_rows : 1) * walked_rows * outside_rows, flat ? 0 : plan.walked, end);
    if (flat) unit_ = make(1, 0, 0);
  }

  // Takes `next` as the list of a further axis outside.
  void AddOutside(bool is_first) {
    if (is_first) return std::swap(outside_, next);
    spare_.Combine(outside_, next);
    std::swap(outside_, spare_);
  }

  // A product is written out only where a list would be too short for a call, or the kernel takes only one.
  Rows<Real> Join() {
    if (joins_inner_) with_inner_.Combine(*inner_, walked);
    const RowList<Real>& list = joins_inner_ ? with_inner_ : walked;
    const bool has_inner = inner_ != nullptr && !joins_inner_;
    if (!has_inner && (!flat_ || outside_.IsTrivial())) return {&outside_.Taps(), &list.Taps()};
    if (!has_outside_) return {&list.Taps(), &inner_->Taps()};
    with_outside_.Combine(list, outside_);
    return has_inner ? Rows<Real>{&with_outside_.Taps(), &inner_->Taps()}
                     : Rows<Real>{&unit_.Taps(), &with_outside_.Taps()};
  }

  RowList<Real> walked, next;

 private:
  const RowList<Real>* inner_ = nullptr;
  bool has_outside_ = false, flat_ = false, joins_inner_ = false;
  RowList<Real> with_inner_, outside_, spare_, with_outside_, unit_;
};

template <class Real>
class Walker {
 public:
  Walker(const Plan<Real>& plan, Workspace& workspace)
      : plan_(plan),
        kernels_(plan.kernels.template Of<Real>()),
        lanes_(plan.kernels.lanes),
        parts_(plan.line.MakesPlanes() ? plan.geometry.depth.kept : 1),
        depth_(plan.geometry.depth.kept / parts_),
        ring_type_(plan.HasByteRing() ? plan.stage.in_type : kTypeOf<Real>),
        in_size_(static_cast<int64_t>(SizeOf(plan.stage.in_type))),
        writes_(plan, false, plan.x_last, workspace) {
    const XPass pass = plan.line.Pass();
    const int64_t joined = plan.delivery.JoinsPlanes() ? plan.planes.length : 1;
    if (plan.has_ring) {
      loads_ = StepRows<Real>(plan, true, pass == XPass::kPixels || MixesRows(pass), workspace);
      const int64_t bytes =
          (plan.ring_rows * plan.ring_row * joined + 4 * lanes_) * static_cast<int64_t>(SizeOf(ring_type_));
      ring_ = workspace.Take<std::byte>(bytes);
      ring_end_ = ring_ + bytes;
      plane_stride_ = parts_ > 1 ? plan.line.PlanePitch() : joined > 1 ? plan.ring_rows * plan.ring_row : 0;
    }
    if ((pass == XPass::kLookUp || pass == XPass::kTurned) && !plan.reads_directly && !plan.x_last) {
      const int64_t span = read_pitch_ = DivideUp(plan.line.MostSpan(), lanes_) * lanes_;
      read_rows_ = std::min(pass == XPass::kTurned ? lanes_ : LookedUpRows(span), plan.ring_rows);
      read_ = workspace.Take<Real>(read_rows_ * span + 5 * lanes_);
    }
    if (pass == XPass::kTurned) {
      int64_t columns = 0;
      for (const Piece<Real>& piece : plan.line.Pieces()) columns = std::max(columns, piece.turned.columns);
      const int64_t made = TurnedGroup(std::is_integral_v<Real>, lanes_) * plan.geometry.depth.kept;
      window_ = workspace.Take<Real>((columns + 4 * lanes_ + made) * lanes_);
    }
    if (pass == XPass::kRuns && parts_ == 1 && plan.line.PlaneCount() * depth_ > 1)
      window_ = workspace.Take<Real>(plan.line.PlaneCount() * plan.line.PlanePitch());
    if (plan.stage.in_elements * in_size_ > kCachedBytes)
      lead_ = DivideUp(plan.in_one_loop ? kOneLoopLeadBytes : kLeadBytes, plan.line.MostSpan() * in_size_);
    copies_ = plan.delivery.OnlyCopies() && !plan.corners;
    streams_ = Streams(plan.stage);
    const int64_t pixels = plan.line.MostPixels();
    // Corners go down the rows of a chunk.
    chunk_rows_ = std::max<int64_t>(kChunkElements / (pixels * depth_ * joined), plan.corners ? kCornerRows : 1);
    // Each channel or plane may get a place of its own, and transpositions spill.
    const int64_t channels = std::max(plan.delivery.ChannelsOut(), joined) * (joined > 1 ? depth_ : 1);
    const bool turns = joined > 1 || plan.delivery.Deinterleaves() || plan.delivery.SoftmaxTakesPlanes();
    const int64_t room = turns ? std::max(channels, depth_) * plan.delivery.PitchOf(chunk_rows_ * pixels)
                               : chunk_rows_ * pixels * depth_;
    values_ = workspace.Take<Real>(room + 2 * lanes_);
    spare_ = workspace.Take<float>(turns ? room + 2 * lanes_ : 0);
  }

  void Run(int64_t item) {
    const auto next_index = [&item](int64_t count) {
      return count == 1 ? 0 : std::exchange(item, item / count) % count;
    };
    piece_ = &plan_.line.Pieces()[next_index(static_cast<int64_t>(plan_.line.Pieces().size()))];
    const int64_t length = plan_.Walked().taps.length;
    const int64_t begin = next_index(DivideUp(length, plan_.band)) * plan_.band;
    for (size_t k = plan_.walked + 1; k < plan_.outer.size(); ++k) {
      const OuterAxis<Real>& axis = plan_.outer[k];
      const int64_t index = next_index(axis.taps.length);
      ListWrites(writes_.next, axis, index, index + 1, {});
      writes_.AddOutside(k == plan_.walked + 1);
      if (!plan_.has_ring) continue;
      loads_.next.ListLoads(axis, index, index + 1, {});
      loads_.AddOutside(k == plan_.walked + 1);
    }
    first_plane_ = item * plan_.planes_together;
    end_plane_ = std::min(first_plane_ + plan_.planes_together, plan_.planes.length);
    Walk(begin, std::min(begin + plan_.band, length));
  }

 private:
  void ListWrites(RowList<Real>& list, const OuterAxis<Real>& axis, int64_t begin, int64_t end, RingPlace place) const {
    plan_.has_ring ? list.ListWrites(axis, begin, end, place) : list.ListDirect(axis, begin, end);
  }

  void Walk(int64_t begin, int64_t end) {
    const OuterAxis<Real>& axis = plan_.Walked();
    const AxisTaps<Real>& taps = axis.taps;
    const bool keeps_rows = end_plane_ - first_plane_ == 1 || plan_.delivery.JoinsPlanes();
    const int64_t together = plan_.line.Pass() == XPass::kTurned && plan_.walked == 0 ? lanes_ : 1;
    RingPlace place{0, 0};
    int64_t held = 0;  // the end of the inputs that the ring holds, from its origin on
    for (int64_t first = begin, last = 0; first < end; first = last) {
      last = std::min(first + plan_.step, end);
      std::pair<int64_t, int64_t> loaded{first, last};
      if (axis.turn == Turn::kShared) {
        const int64_t low = taps.Low(first);
        if (!keeps_rows || low < place.origin || low >= held) place = {low, 0}, held = low;
        place = {low, (place.slot + low - place.origin) % axis.slots};
        const int64_t needed = std::max(taps.End(first), taps.End(keeps_rows ? end - 1 : last - 1));
        loaded = {held, std::max(held, std::min(needed, low + axis.slots))};
        const int64_t rounded = loaded.second - (loaded.second - held) % together;
        if (loaded.second < needed && rounded >= taps.End(first)) loaded.second = rounded;
        held = loaded.second;
        const int64_t limit = std::exchange(last, first + 1);
        if (taps.is_ordered && taps.End(limit - 1) <= held) last = limit;
        while (last < limit && taps.Low(last) >= low && taps.End(last) <= held) ++last;
      }
      const bool loads = plan_.has_ring && loaded.first < loaded.second;
      if (loads) loads_.walked.ListLoads(axis, loaded.first, loaded.second, place);
      ListWrites(writes_.walked, axis, first, last, place);
      Step(loads ? loads_.Join() : Rows<Real>{}, writes_.Join());
    }
  }

  // Calls body(rows) for each outer row, with up to `count` of the inner ones at a time.
  template <class Body>
  static void ForEachPart(Rows<Real> rows, int64_t count, const Body& body) {
    if (rows.outer->rows == 1 && rows.inner->rows <= count) return body(rows);
    for (int64_t outer = 0; outer < rows.outer->rows; ++outer) {
      const RowTaps<Real> one = rows.outer->Part(outer, 1);
      for (int64_t first = 0; first < rows.inner->rows; first += count) {
        const RowTaps<Real> some = rows.inner->Part(first, count);
        body(Rows<Real>{&one, &some});
      }
    }
  }

  Chunk ChunkOf(Rows<Real> part, int64_t at) const {
    return {reinterpret_cast<float*>(values_),
            part.inner->rows,
            piece_->pixels,
            part.inner->targets,
            at + part.outer->targets[0],
            spare_};
  }

  void Step(Rows<Real> loads, Rows<Real> writes) const {
    const Geometry& geometry = plan_.geometry;
    const bool joins = plan_.delivery.JoinsPlanes();
    const int64_t offset = geometry.out_offset + piece_->first * geometry.x.out_stride;
    for (int64_t plane = first_plane_; plane < end_plane_; ++plane) {
      if (loads.inner != nullptr) Load(loads, plane);
      for (int64_t part = 0; part < parts_ && !joins; ++part) {
        Deliver(writes, parts_ > 1 ? part : plane,
                offset + plane * geometry.planes.out_stride + part * geometry.depth.out_stride);
      }
    }
    if (!joins) return;
    const int64_t length = piece_->pixels * depth_;
    ForEachPart(writes, chunk_rows_, [&](Rows<Real> part) {
      const int64_t pitch = plan_.delivery.PitchOf(part.inner->rows * length);
      for (int64_t plane = 0; plane < end_plane_; ++plane) Write(part, plane, values_ + plane * pitch, length);
      plan_.delivery.DeliverPlanes(ChunkOf(part, offset));
    });
  }

  // Takes the rows of one plane to the output's element `at`.
  void Deliver(Rows<Real> writes, int64_t plane, int64_t at) const {
    const int64_t length = piece_->pixels * depth_;
    if (copies_ && (plan_.in_one_loop || (plan_.x_last ? depth_ : length) >= lanes_))
      return Write(writes, plane, reinterpret_cast<Real*>(plan_.output) + at, 0);
    if constexpr (std::is_same_v<Real, float>) {
      const bool from_ring = plan_.has_ring && !plan_.x_last;
      if (from_ring && plan_.delivery.TakesTaps(length, writes.outer->most * writes.inner->most))
        return plan_.delivery.DeliverMixed(FromRing(writes, plane, nullptr, 0), at, plane);
      // Long rows that only change their layout need no copy first.
      if (from_ring && !writes.outer->mixes && !writes.inner->mixes && !plan_.stage.softmax && depth_ <= 4 &&
          piece_->pixels >= kStepVectors * lanes_) {
        return ForEachPart(writes, 1, [&](Rows<Real> part) {
          Chunk chunk = ChunkOf(part, at);
          chunk.values = RingAt(StartOf(plane) + part.outer->offsets[0] + part.inner->offsets[0]);
          plan_.delivery.Deliver(chunk, plane);
        });
      }
    }
    ForEachPart(writes, chunk_rows_, [&](Rows<Real> part) {
      Write(part, plane, values_, length);
      plan_.delivery.Deliver(ChunkOf(part, at), plane);
    });
  }

  int64_t StartOf(int64_t plane) const { return (parts_ > 1 ? plan_.line.PlaneOf(plane) : plane) * plane_stride_; }

  Real* RingAt(int64_t element) const {
    return reinterpret_cast<Real*>(ring_ + element * (plan_.HasByteRing() ? 1 : int64_t{sizeof(Real)}));
  }

  // Where the piece's rows start in the input.
  const std::byte* InputOf(int64_t plane) const {
    const Geometry& geometry = plan_.geometry;
    return plan_.input +
           (geometry.in_offset + plan_.planes.Low(plane) * geometry.planes.in_stride + piece_->in_offset) * in_size_;
  }

  // With a pitch, the rows go to a buffer, and else to their targets.
  MixCall<Real> FromInput(Rows<Real> rows, int64_t plane, Real* to, int64_t pitch) const {
    const Stage& stage = plan_.stage;
    const int64_t listed = rows.inner->rows + rows.inner->following;
    const int64_t ahead = lead_ >= listed && end_plane_ - first_plane_ > 1
                              ? DivideUp(lead_, listed) * plan_.geometry.planes.in_stride
                              : kStreamLeadBytes / in_size_;
    return {InputOf(plane),
            plan_.input + stage.in_elements * in_size_,
            stage.in_type,
            rows.outer,
            rows.inner,
            piece_->span,
            to,
            pitch,
            pitch,
            lead_,
            ahead,
            false,
            stage.in_type == DataType::kInt8,
            false};
  }

  MixCall<Real> FromRing(Rows<Real> rows, int64_t plane, Real* to, int64_t pitch) const {
    MixCall<Real> call = FromInput(rows, plane, to, pitch);
    call.from = RingAt(StartOf(plane));
    call.end = ring_end_;
    call.type = ring_type_;
    call.length = piece_->pixels * depth_;
    call.lead = call.ahead = 0;
    return call;
  }

  // The rows must be flat, since they make way for the pixels.
  void ResizePixels(MixCall<Real>& call, int64_t size) const {
    call.from = static_cast<const std::byte*>(call.from) + call.outer->offsets[0] * size;
    if (call.outer_pitch == 0) call.to += call.outer->targets[0];
    call.outer = std::exchange(call.inner, &piece_->pixel_taps);
    call.length = call.inner_pitch = depth_;
    call.lead = 0;
    call.ahead = kStreamLeadBytes / size;
  }

  // How far the rows lie apart in the input, if they can be taken as they are and that is the same for all. Else 0.
  int64_t PitchOf(Rows<Real> rows) const {
    const RowTaps<Real>& inner = *rows.inner;
    if (inner.mixes || rows.outer->mixes || plan_.before.count > 0) return 0;
    const int64_t pitch = inner.rows > 1 ? inner.offsets[1] - inner.offsets[0] : piece_->span;
    return AreEvenlySpaced(inner.offsets, inner.rows, pitch) ? pitch : 0;
  }

  void RunBefore(int64_t plane, Real* values, int64_t count) const {
    if constexpr (std::is_same_v<Real, float>) {
      const int64_t channel = plan_.geometry.channels == Channels::kDepth ? kInterleaved : plane;
      plan_.kernels.steps(plan_.before, channel, values, count, values);
    }
  }

  void Along(const AlongCall<Real>& call) const {
    const XPass pass = plan_.line.Pass();
    if (pass == XPass::kTurned) return kernels_.turn(call, piece_->turned, window_);
    (pass == XPass::kFetch ? kernels_.fetch : kernels_.look_up)(call, piece_->elements);
  }

  void Load(Rows<Real> all, int64_t plane) const {
    const int64_t origin = parts_ > 1 ? 0 : plane * plane_stride_;
    const bool has_steps = plan_.before.count > 0;
    ForEachPart(all, read_ != nullptr ? read_rows_ : all.inner->rows, [&](Rows<Real> rows) {
      const RowTaps<Real>& inner = *rows.inner;
      Real* slab = RingAt(origin + rows.outer->targets[0]);
      if (plan_.reads_directly) {
        const std::byte* from = InputOf(plane) + rows.outer->offsets[0] * in_size_;
        const TappedCall<Real> call{from, plan_.stage.in_type, &inner, slab};
        if (plan_.line.Pass() == XPass::kRuns) return kernels_.gather(call, piece_->runs, window_);
        if constexpr (std::is_same_v<Real, float>) {
          if (plan_.line.Pass() == XPass::kWords)
            return plan_.kernels.words(call, piece_->elements, plan_.line.WordVectors());
        }
        return Along({from, plan_.stage.in_type, inner.offsets, 0, inner.rows, slab, inner.targets});
      }
      if (read_ == nullptr) {
        MixCall<Real> call = FromInput(rows, plane, RingAt(origin), 0);
        if (plan_.line.Pass() == XPass::kPixels && !plan_.x_last) ResizePixels(call, in_size_);
        kernels_.mix(call);
        // Rows that follow each other in the ring share a call, unless a pattern of constants starts again with each.
        for (int64_t row = 0, last = 0; has_steps && row < inner.rows; row = ++last) {
          while (plan_.before.period <= 1 && last + 1 < inner.rows &&
                 inner.targets[last + 1] == inner.targets[last] + plan_.ring_row)
            ++last;
          RunBefore(plane, slab + inner.targets[row], (last - row) * plan_.ring_row + piece_->span);
        }
        return;
      }
      const int64_t pitch = PitchOf(rows);
      // Where taps lie further apart, a copy reads the rows in a better order.
      const bool is_dense = plan_.line.Pass() == XPass::kLookUp && piece_->span <= 2 * piece_->elements.length;
      if (pitch > 0 && is_dense && plan_.stage.in_type == kTypeOf<Real>) {
        const std::byte* from = InputOf(plane) + (rows.outer->offsets[0] + inner.offsets[0]) * in_size_;
        const int64_t reach = (inner.rows - 1) * pitch + piece_->span + 5 * lanes_;
        if (reach <= plan_.stage.in_elements - (from - plan_.input) / in_size_)
          return Along({from, kTypeOf<Real>, nullptr, pitch, inner.rows, slab, inner.targets, inner.rows * pitch});
      }
      if (pitch == piece_->span) {
        RowTaps<Real> first = inner.Part(0, 1);
        first.following = 0;
        MixCall<Real> call = FromInput({rows.outer, &first}, plane, read_, read_pitch_);
        call.length *= inner.rows;
        kernels_.mix(call);
        return Along({read_, kTypeOf<Real>, nullptr, piece_->span, inner.rows, slab, inner.targets});
      }
      kernels_.mix(FromInput(rows, plane, read_, read_pitch_));
      // A pattern of constants starts again with each row.
      const int64_t joined = plan_.before.period > 1 ? 1 : inner.rows;
      for (int64_t row = 0; has_steps && row < inner.rows; row += joined)
        RunBefore(plane, read_ + row * read_pitch_, joined * read_pitch_);
      Along({read_, kTypeOf<Real>, nullptr, read_pitch_, inner.rows, slab, inner.targets});
    });
  }

  // A pitch of 0 stands for the output itself.
  void Write(Rows<Real> rows, int64_t plane, Real* to, int64_t pitch) const {
    MixCall<Real> call = plan_.has_ring ? FromRing(rows, plane, to, pitch) : FromInput(rows, plane, to, pitch);
    const int64_t size = plan_.has_ring ? int64_t{sizeof(Real)} : in_size_;
    if constexpr (std::is_same_v<Real, float>) {
      if (plan_.in_one_loop) return plan_.kernels.mix_and_look_up(call, piece_->elements);
      if (plan_.corners) {
        const TappedCall<float> corners{static_cast<const std::byte*>(call.from) + rows.outer->offsets[0] * size,
                                        call.type, rows.inner, to};
        return (plan_.has_ring ? plan_.kernels.look_up_corners : plan_.kernels.fetch_corners)(corners,
                                                                                              piece_->elements);
      }
    }
    if (plan_.x_last) ResizePixels(call, size);
    call.streams = pitch == 0 && streams_;
    call.to_float = true;
    kernels_.mix(call);
  }

  const Plan<Real>& plan_;
  const TypedKernels<Real>& kernels_;
  int64_t lanes_, parts_, depth_;  // a row of the ring has so many planes, or so many elements in a pixel
  DataType ring_type_;
  int64_t in_size_;
  StepRows<Real> loads_, writes_;
  std::byte *ring_ = nullptr, *ring_end_ = nullptr;
  Real *read_ = nullptr, *window_ = nullptr, *values_ = nullptr;
  float* spare_ = nullptr;
  int64_t plane_stride_ = 0, read_pitch_ = 0, read_rows_ = 0, chunk_rows_ = 0, lead_ = 0;
  bool copies_ = false, streams_ = false;
  const Piece<Real>* piece_ = nullptr;
  int64_t first_plane_ = 0, end_plane_ = 0;
};

template <class Real>
void Run(const Stage& stage, const Geometry& geometry, const void* input, void* output, const RowKernels& kernels,
         ScratchPool& pool, bool is_strip) {
  StackWorkspace<kTableBytes> tables(pool);
  const Plan<Real> plan(stage, geometry, input, output, kernels, tables);
  if (plan.strip > 0 && !is_strip) {
    Geometry part = geometry;
    return ForEachStrip(part.outer[plan.walked], plan.strip, part.in_offset, part.out_offset,
                        [&] { Run<Real>(stage, part, input, output, kernels, pool, true); });
  }
  ParallelRanges(pool.host, plan.items, plan.grain, [&](int64_t begin, int64_t end) {
    StackWorkspace<kWorkspaceBytes> workspace(pool);
    Walker<Real> walker(plan, workspace);
    for (int64_t item = begin; item < end; ++item) walker.Run(item);
    if (Streams(stage)) kernels.finish_streaming();
  });
}

}  // namespace

void Interpolate(const Stage& stage, Box box, const void* input, void* output, const RowKernels& kernels,
                 ScratchPool& pool) {
  Geometry geometry = Arrange(stage, std::move(box), kernels.lanes);
  if (TryToHalve(stage, geometry, input, output, kernels, pool)) return;
  const auto run = stage.arithmetic == Arithmetic::kFixedPoint ? Run<int32_t>
                   : stage.in_type == DataType::kFloat64       ? Run<double>
                                                               : Run<float>;
  if (const std::optional<Geometry> joined = JoinRows(stage, geometry, kernels.lanes))
    run(stage, *joined, input, output, kernels, pool, false);
  if (geometry.outer[0].kept > 0) run(stage, geometry, input, output, kernels, pool, false);
}

}  // namespace ortops::cpu
