// The operator Resize, one step after another on whole tensors. Which of two neighbouring integers ONNX Runtime gives
// is left to the Python tests, which ask it.
#include <numeric>

#include "cpp_ops/core/chain/target.h"
#include "tests/native/reference/footprint.h"
#include "tests/native/reference/reference.h"
#include "tests/native/reference/terms.h"

namespace ortops::testing {
namespace {

constexpr Range kAnything{-kInfinity, kInfinity, true};
constexpr int64_t kOutside = -1;

// The terms of one output. Under nearest, it may copy any of them.
class AxisTerms {
 public:
  AxisTerms(const Case& call, const Axis& axis, size_t place, bool any_grows)
      : call_(call),
        axis_(axis),
        mode_(call.Text("mode")),
        transformation_(call.Text("coordinate_transformation_mode")),
        last_(static_cast<double>(axis.in - 1)),
        any_grows_(any_grows) {
    const Array& roi = call.inputs[kRoi];
    for (int side = 0; roi.given && side < 2; ++side) {
      roi_[side] = static_cast<float>(roi.Get(static_cast<int64_t>(place) + side * roi.Count() / 2));
    }
  }

  std::vector<Term> Terms(int64_t i, bool antialias) const {
    if (mode_ == "area") return Area(i);
    const double source = Coordinate(i);
    const double margin = antialias ? (static_cast<float>(source) + 0.5F) - 0.5F : source;
    if (transformation_ == "tf_crop_and_resize" && (margin < 0 || margin > last_)) return {{kOutside, i, 1}};
    if (mode_ == "nearest") {
      const std::string rounding = call_.Text("nearest_mode");
      const double tie = rounding[0] == 'r' ? 2e-6 : 0;
      return {{Pixel(Round(rounding, source - tie)), i, 1}, {Pixel(Round(rounding, source + tie)), i, 1}};
    }
    const bool cubic = mode_ == "cubic";
    const double width = antialias ? std::max(1 / static_cast<float>(axis_.scale), 1.0F) : 1;
    const double reach = (cubic ? 2 : 1) * width;
    const bool excludes = (cubic || antialias) && call_.Flag("exclude_outside");
    const double centre = cubic || antialias ? source : std::clamp(source, 0.0, last_);
    // Antialiasing measures each distance in float32.
    const double error = 0x1p-21 * (antialias ? 1 + (last_ + 1) / width : 1);
    std::vector<Term> terms;
    double sum = 0;
    for (auto tap = std::llround(std::ceil(centre - reach - 1e-3)); static_cast<double>(tap) <= centre + reach + 1e-3;
         ++tap) {
      if (excludes && (tap < 0 || tap >= axis_.in)) continue;
      const double distance = std::min(std::fabs(static_cast<double>(tap) - centre), reach) / width;
      terms.push_back({Pixel(static_cast<double>(tap)), i,
                       cubic ? Keys(call_.Number("cubic_coeff_a"), distance) : 1 - distance, error});
      sum += terms.back().weight;
    }
    for (Term& term : terms) {
      term.weight /= sum;
      term.error /= std::fabs(sum);
    }
    return std::fabs(sum) > 1e-3 ? terms : std::vector<Term>{{0, i, 0, 1e30}};
  }

 private:
  int64_t Pixel(double at) const { return static_cast<int64_t>(std::clamp(at, 0.0, last_)); }

  double Coordinate(int64_t i) const {
    const auto index = static_cast<float>(i);
    const auto last = static_cast<float>(last_);
    if (transformation_ == "tf_half_pixel_for_nn") return (index + 0.5F) / static_cast<float>(axis_.scale);
    if (transformation_ != "tf_crop_and_resize") return Source<float>(transformation_, axis_, i);
    if (axis_.out == 1) return static_cast<float>(0.5 * (roi_[0] + roi_[1]) * last);
    return roi_[0] * last + index * (roi_[1] - roi_[0]) * last / static_cast<float>(axis_.out - 1);
  }

  std::vector<Term> Area(int64_t i) const {
    // Counted in steps of 1 / out, the output spans [i × in, (i + 1) × in).
    const int64_t first = i * axis_.in / axis_.out;
    const int64_t end = (i + 1) * axis_.in;
    std::vector<Term> terms;
    if (any_grows_) {
      const double share =
          static_cast<double>(std::max<int64_t>(end - (first + 1) * axis_.out, 0)) / static_cast<double>(axis_.in);
      return {{first, i, 1 - share, 0x1p-21}, {std::min(first + 1, axis_.in - 1), i, share, 0x1p-21}};
    }
    for (int64_t tap = first; tap * axis_.out < end; ++tap) {
      const int64_t covered = std::min(end, (tap + 1) * axis_.out) - std::max(i * axis_.in, tap * axis_.out);
      terms.push_back({tap, i, static_cast<double>(covered) / static_cast<double>(axis_.in)});
    }
    return terms;
  }

  const Case& call_;
  Axis axis_;
  std::string mode_, transformation_;
  double last_;
  bool any_grows_;
  float roi_[2] = {0, 1};
};

class StepByStep {
 public:
  explicit StepByStep(const Case& call)
      : call_(call),
        type_(call.inputs[kImage].type),
        shape_(call.inputs[kImage].shape),
        channel_axis_(call.Integer("channel_axis")) {
    for (const double value : Values(call.inputs[kImage])) ranges_.push_back(Range::Of(value));
  }

  ExpectedOutput Run() {
    Transpose(call_.Integers("input_axes"));
    for (const Step& step : ReadSteps(call_.Text("steps"), call_.Numbers("constants"))) Apply(step);
    Transpose(call_.Integers("output_axes"));
    if (call_.Flag("shape_only")) {
      ranges_.clear();
      for (const int64_t length : shape_) ranges_.push_back(Range::Of(static_cast<double>(length)));
      return {{static_cast<int64_t>(shape_.size())}, ranges_};
    }
    if (IsFloating(type_) && !IsFloating(call_.overload->outputs[0])) Map([](double x) { return std::trunc(x); });
    return {shape_, ranges_};
  }

 private:
  int64_t Inner(int64_t axis) const { return Product({shape_.begin() + axis + 1, shape_.end()}); }
  Shape Integers(ChainInput input) const {
    const std::vector<double> values = Values(call_.inputs[input]);
    return {values.begin(), values.end()};
  }

  double Largest() const {
    double largest = 0;
    for (const Range& range : ranges_) {
      if (range.low <= range.high && range.high < kInfinity) largest = std::max({largest, -range.low, range.high});
    }
    return largest;
  }

  void Transpose(const Shape& order) {
    if (order.empty()) return;
    Shape shape;
    Shape strides;
    for (const int64_t axis : order) shape.push_back(shape_[axis]), strides.push_back(Inner(axis));
    std::vector<Range> next(ranges_.size());
    for (size_t i = 0; i < next.size(); ++i) {
      int64_t from = 0;
      auto rest = static_cast<int64_t>(i);
      for (size_t k = shape.size(); k-- > 0; rest /= shape[k]) from += rest % shape[k] * strides[k];
      next[i] = ranges_[from];
    }
    shape_ = shape;
    ranges_ = std::move(next);
  }

  // For each index of the new axis, maker(index) gives a function that makes an element from read(old index).
  template <class Maker>
  void Along(int64_t axis, int64_t length, const Maker& maker) {
    const int64_t inner = Inner(axis);
    const int64_t old = std::exchange(shape_[axis], length);
    std::vector<Range> next(Product(shape_));
    for (int64_t i = 0; i < length; ++i) {
      const auto make = maker(i);
      for (int64_t outer = 0; outer * length * inner < static_cast<int64_t>(next.size()); ++outer) {
        for (int64_t k = 0; k < inner; ++k) {
          next[(outer * length + i) * inner + k] =
              make([&](int64_t at) { return ranges_[(outer * old + at) * inner + k]; });
        }
      }
    }
    ranges_ = std::move(next);
  }

  void Window(int64_t axis, int64_t start, int64_t length, double padding) {
    Along(axis, length, [&, old = shape_[axis]](int64_t i) {
      return [=](const auto& read) { return start + i >= 0 && start + i < old ? read(start + i) : Range::Of(padding); };
    });
  }

  // For functions that only rise or only fall. They get the element's channel too.
  template <class Function>
  void MapChannels(const Function& function, double error) {
    const int64_t inner = Inner(channel_axis_);
    for (size_t i = 0; i < ranges_.size(); ++i) {
      const size_t channel = i / inner % shape_[channel_axis_];
      const double ends[] = {function(ranges_[i].low, channel), function(ranges_[i].high, channel)};
      ranges_[i] = ranges_[i].non_finite ? kAnything : Range{std::min(ends[0], ends[1]), std::max(ends[0], ends[1])};
    }
    const double tolerance = error * Largest();
    for (Range& range : ranges_) range.Widen(tolerance);
  }

  template <class Function>
  void Map(const Function& function, double error = 0) {
    MapChannels([&](double x, size_t) { return function(x); }, error);
  }

  void Saturate(std::pair<float, float> range) {
    Map([&](double x) { return std::nearbyint(std::clamp<double>(x, range.first, range.second)); });
  }

  void Mix(int64_t axis, const std::vector<std::vector<Term>>& outputs, double weight_error) {
    const bool nearest = call_.Text("mode") == "nearest" && !call_.attributes.count("kernel_shape");
    const double largest = Largest();
    Along(axis, static_cast<int64_t>(outputs.size()), [&](int64_t i) {
      const std::vector<Term>& terms = outputs[i];
      double error = UnitTolerance(DataType::kFloat32) * std::sqrt(terms.size()) + weight_error;
      for (const Term& term : terms) error += term.error;
      return [&terms, nearest, tolerance = nearest ? 0 : error * largest](const auto& read) {
        Range sum = nearest ? Range::Nothing() : Range{};
        for (const Term& term : terms) {
          const Range tap = read(std::max<int64_t>(term.in, 0));
          nearest ? sum.Include(tap) : sum.Add(term.weight, tap, 1e-3);
        }
        sum.Widen(tolerance);
        return std::isnan(sum.low) || std::isnan(sum.high) ? kAnything : sum;  // from 0 × anything
      };
    });
  }

  void Resize() {
    const Shape listed = call_.Integers("axes");
    std::vector<Axis> axes;
    for (size_t k = 0; k < listed.size(); ++k) {
      const auto in = static_cast<float>(shape_[listed[k]]);
      const bool scaled = call_.inputs[kScales].given;
      const auto target = static_cast<float>(call_.inputs[scaled ? kScales : kSizes].Get(static_cast<int64_t>(k)));
      const auto out = static_cast<int64_t>(scaled ? in * target : target);
      axes.push_back({shape_[listed[k]], out, scaled ? target : target / in, out == shape_[listed[k]]});
    }
    const auto any = [&](const auto& holds) { return std::any_of(axes.begin(), axes.end(), holds); };
    if (!any([](const Axis& axis) { return !axis.copied; })) return;
    const bool grows = any([](const Axis& axis) { return axis.out > axis.in; });
    const std::string mode = call_.Text("mode");
    const bool interpolates = mode == "linear" || mode == "cubic";
    const bool channels_last = shape_.size() == 4 && listed[0] == 1 && !axes[0].copied;
    const bool only_grows = !any([](const Axis& axis) { return axis.out < axis.in; });
    const bool antialias =
        interpolates && (call_.Flag("antialias") || (mode == "cubic" && channels_last && only_grows));
    const bool bytes = SizeOf(type_) == 1;
    const bool rounds_each = antialias && !IsFloating(type_) && SizeOf(type_) != 2;
    const bool truncates = mode == "linear" && !antialias && SizeOf(type_) != 2;
    // Without rounding between them, shrinking axes go first, so that nothing in between is larger than both ends.
    std::vector<size_t> order(axes.size());
    std::iota(order.rbegin(), order.rend(), 0);
    const bool in_order = rounds_each || (!IsFloating(type_) && mode == "cubic");
    if (!in_order) std::partition(order.begin(), order.end(), [&](size_t k) { return axes[k].out < axes[k].in; });
    std::vector<std::vector<std::vector<Term>>> terms(axes.size());
    for (const size_t k : order) {
      const AxisTerms filter(call_, axes[k], k, grows);
      for (int64_t i = 0; !axes[k].copied && i < axes[k].out; ++i) terms[k].push_back(filter.Terms(i, antialias));
      if (axes[k].copied) continue;
      Mix(listed[k], terms[k], bytes && truncates && channels_last ? 0x1p-9 : 0);
      if (rounds_each) bytes ? RoundToByte() : Map([](double x) { return std::round(x); });
    }
    if (!IsFloating(type_) && mode != "nearest" && !rounds_each) {
      if (truncates || type_ == DataType::kInt32) {
        Map([&](double x) { return truncates ? std::trunc(x) : std::round(x); });
      } else {
        Saturate(RangeOf(type_));
      }
    }
    const Range outside = Range::Of(call_.Number("extrapolation_value"));
    for (size_t k = 0; k < axes.size(); ++k) {
      if (axes[k].copied || !call_.inputs[kRoi].given) continue;
      Along(listed[k], axes[k].out, [&](int64_t i) {
        return [&, i](const auto& read) { return terms[k][i][0].in == kOutside ? outside : read(i); };
      });
    }
  }

  // ONNX Runtime clips to 0...255 even where the type is signed, and that wraps around.
  void RoundToByte() {
    Saturate({0, 255});
    for (Range& range : ranges_) {
      if (type_ != DataType::kInt8 || range.high < 128) continue;
      range = range.low < 128 ? Range{-128, 127} : Range{range.low - 256, range.high - 256};
    }
  }

  void Pool() {
    const Shape kernel = call_.Integers("kernel_shape");
    for (int64_t k = 0; k < static_cast<int64_t>(kernel.size()); ++k) {
      std::vector<std::vector<Term>> outputs(shape_[k + 2] / kernel[k]);
      for (int64_t tap = 0; tap < static_cast<int64_t>(outputs.size()) * kernel[k]; ++tap) {
        outputs[tap / kernel[k]].push_back({tap, tap / kernel[k], 1 / static_cast<double>(kernel[k])});
      }
      Mix(k + 2, outputs, 0);
    }
  }

  void Softmax() {
    const int64_t inner = Inner(channel_axis_);
    const int64_t channels = shape_[channel_axis_];
    for (int64_t pixel = 0; pixel * channels < static_cast<int64_t>(ranges_.size()); ++pixel) {
      Range* first = &ranges_[pixel / inner * channels * inner + pixel % inner];
      Range sum;
      for (int64_t c = 0; c < channels; ++c) {
        Range& range = first[c * inner];
        range = {std::exp(range.low), std::exp(range.high), range.non_finite || range.high > 100};
        sum.Add(1, range);
      }
      for (int64_t c = 0; c < channels; ++c) {
        Range& range = first[c * inner];
        range = sum.non_finite ? kAnything : Range{range.low / sum.high * 0.99998, range.high / sum.low * 1.00002};
      }
    }
  }

  void Reshape(const Step& step) {
    const Shape axes = call_.Integers(step.op == Op::kPad ? "pad_axes" : "crop_axes");
    const Shape numbers = Integers(step.op == Op::kPad ? kPads : step.op == Op::kSlice ? kEnds : kCropShape);
    for (size_t k = 0; k < axes.size(); ++k) {
      const int64_t old = shape_[axes[k]];
      if (step.op == Op::kPad) {
        Window(axes[k], -numbers[k], old + numbers[k] + numbers[axes.size() + k], step.constants[0]);
      } else if (step.op == Op::kSlice) {
        Window(axes[k], Integers(kStarts)[k], numbers[k] - Integers(kStarts)[k], 0);
      } else {
        Window(axes[k], (old - numbers[k]) / 2, numbers[k], 0);
      }
    }
  }

  void Apply(const Step& step) {
    const double error = UnitTolerance(DataType::kFloat32);
    const auto with_constants = [&](const auto& function, double tolerance) {
      const std::vector<float>& constants = step.constants;
      MapChannels([&](double x, size_t c) -> double { return function(x, double{constants[c % constants.size()]}); },
                  tolerance);
    };
    // A scale and a shift may be merged, so their error is that of the larger side.
    if (step.op == Op::kAdd || step.op == Op::kSub) Map([](double x) { return x; }, error);
    if (step.op == Op::kAdd) with_constants(std::plus<>(), error);
    if (step.op == Op::kSub) with_constants(std::minus<>(), error);
    if (step.op == Op::kMul) with_constants(std::multiplies<>(), error);
    if (step.op == Op::kDiv) with_constants(std::divides<>(), error);
    if (step.op == Op::kMin) with_constants([](double a, double b) { return std::min(a, b); }, 0);
    if (step.op == Op::kMax) with_constants([](double a, double b) { return std::max(a, b); }, 0);
    if (step.op == Op::kGreater) with_constants(std::greater<>(), 0);
    if (step.op == Op::kGreaterOrEqual) with_constants(std::greater_equal<>(), 0);
    if (step.op == Op::kLess) with_constants(std::less<>(), 0);
    if (step.op == Op::kLessOrEqual) with_constants(std::less_equal<>(), 0);
    if (step.op == Op::kSigmoid) Map([](double x) { return 1 / (1 + std::exp(-x)); }, error);
    if (step.op == Op::kRound) Map([](double x) { return std::nearbyint(x); });
    if (step.op == Op::kFloor) Map([](double x) { return std::floor(x); });
    if (step.op == Op::kCeil) Map([](double x) { return std::ceil(x); });
    if (step.op == Op::kSaturate) Saturate(RangeOf(step.type));
    if (step.op == Op::kSaturate || step.op == Op::kCast) type_ = step.type;
    if (step.op == Op::kSoftmax) Softmax();
    if (step.op == Op::kResize) Resize();
    if (step.op == Op::kAveragePool) Pool();
    if (step.op >= Op::kSlice) Reshape(step);
    if (step.op != Op::kGather) return;
    Along(channel_axis_, static_cast<int64_t>(step.constants.size()), [&, channels = shape_[channel_axis_]](int64_t i) {
      return
          [at = (static_cast<int64_t>(step.constants[i]) + channels) % channels](const auto& read) { return read(at); };
    });
  }

  const Case& call_;
  DataType type_;
  Shape shape_;
  int64_t channel_axis_;
  std::vector<Range> ranges_;
};

}  // namespace

Expected ChainReference(const Case& call) { return {StepByStep(call).Run()}; }

}  // namespace ortops::testing
