#include "cpp_ops/ort/custom_ops.h"

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "cpp_ops/cpu/targets.h"
#include "cpp_ops/ort/kernel_call.h"
#include "cpp_ops/ort/narrowed_scales.h"
#include "cpp_ops/ort/node_attributes.h"
#include "cpp_ops/ort/shape_inference.h"

namespace ortops::ort {
namespace {

// One kernel serves concurrent runs.
struct Kernel {
  const CustomOp* custom;
  Attributes attributes;
  std::vector<bool> wanted_outputs;
  std::optional<uint64_t> max_output_bytes;
  NarrowedScales scales;
  std::unique_ptr<StreamMemory> device_memory;
};

const CustomOp& Self(const OrtCustomOp* op) { return *static_cast<const CustomOp*>(op); }

std::optional<uint64_t> ReadOutputLimit() {
  const char* text = std::getenv("ORTOPS_MAX_OUTPUT_BYTES");
  if (text == nullptr || *text == '\0') return std::nullopt;
  const char* end = text + std::strlen(text);
  uint64_t limit = 0;
  const auto [stop, error] = std::from_chars(text, end, limit);
  Require(error == std::errc() && stop == end, "ORTOPS_MAX_OUTPUT_BYTES is '", text,
          "', but must be a whole number of bytes");
  return limit;
}

std::vector<bool> ReadWantedOutputs(const OrtKernelInfo* info) {
  size_t count = 0;
  Check(Api().KernelInfo_GetOutputCount(info, &count));
  std::vector<bool> wanted(count);
  for (size_t i = 0; i < count; ++i) {
    size_t size = 0;  // with the terminator
    Check(Api().KernelInfo_GetOutputName(info, i, nullptr, &size));
    wanted[i] = size > 1;
  }
  return wanted;
}

OrtStatus* ORT_API_CALL CreateKernel(const OrtCustomOp* op, const OrtApi* /*api*/, const OrtKernelInfo* info,
                                     void** kernel) {
  const CustomOp& custom = Self(op);
  *kernel = nullptr;
  return Guarded(custom.op->name, [&] {
    cpu::ActiveTarget();  // refuses a bad ORTOPS_CPU_TARGET now rather than in the first run
    *kernel = new Kernel{&custom,
                         CheckAttributes(*custom.op, *custom.overload, NodeAttributes(info)),
                         ReadWantedOutputs(info),
                         ReadOutputLimit(),
                         NarrowedScales(FindScales(*custom.op, *custom.overload), info),
                         custom.device.has_own_memory ? std::make_unique<StreamMemory>() : nullptr};
  });
}

OrtStatus* ORT_API_CALL Compute(void* state, OrtKernelContext* context) {
  const Kernel& kernel = *static_cast<const Kernel*>(state);
  const CustomOp& custom = *kernel.custom;
  return Guarded(custom.op->name, [&] {
    KernelCall call(context, kernel.wanted_outputs, kernel.max_output_bytes, kernel.device_memory.get());
    Inputs inputs = call.ReadInputs();
    NarrowedScales::Storage scales{};
    kernel.scales.Restore(inputs, scales);
    custom.device.run(Prepare(*custom.op, *custom.overload, kernel.attributes, inputs, call), call);
  });
}

OrtCustomOpInputOutputCharacteristic Presence(bool optional) {
  return optional ? INPUT_OUTPUT_OPTIONAL : INPUT_OUTPUT_REQUIRED;
}

OrtCustomOp MakeCallbacks() {
  using Op = const OrtCustomOp*;
  using ElementType = ONNXTensorElementDataType;
  OrtCustomOp table{};
  table.version = kApiVersion;
  table.GetName = [](Op op) { return Self(op).op->name; };
  table.GetExecutionProviderType = [](Op op) { return Self(op).device.provider; };
  table.GetInputTypeCount = [](Op op) { return Self(op).overload->inputs.size(); };
  table.GetOutputTypeCount = [](Op op) { return Self(op).overload->outputs.size(); };
  table.GetInputType = [](Op op, size_t i) { return static_cast<ElementType>(Self(op).input_types[i]); };
  table.GetOutputType = [](Op op, size_t i) { return static_cast<ElementType>(Self(op).overload->outputs[i]); };
  table.GetInputCharacteristic = [](Op op, size_t i) { return Presence(Self(op).op->inputs[i].optional); };
  table.GetOutputCharacteristic = [](Op op, size_t) { return Presence(Self(op).op->optional_outputs); };
  table.GetInputMemoryType = [](Op op, size_t i) {
    return Self(op).device.has_own_memory && Self(op).op->inputs[i].on_host ? OrtMemTypeCPUInput : OrtMemTypeDefault;
  };
  table.GetVariadicInputMinArity = table.GetVariadicOutputMinArity = [](Op) { return 1; };
  table.GetVariadicInputHomogeneity = table.GetVariadicOutputHomogeneity = [](Op) { return 0; };
  table.GetStartVersion = [](Op) { return 1; };
  table.GetEndVersion = [](Op) { return INT32_MAX; };
  table.CreateKernelV2 = CreateKernel;
  table.KernelComputeV2 = Compute;
  table.KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  table.InferOutputShapeFn = [](Op op, OrtShapeInferContext* context) {
    return Guarded(Self(op).op->name, [&] { InferShapes(Self(op).op->name, context); });
  };
  return table;
}

std::vector<CustomOp> MakeCustomOps() {
  const Device devices[] = {
      {"CPUExecutionProvider", cpu::Run, false},
#ifdef ORTOPS_WITH_CUDA
      {"CUDAExecutionProvider", cuda::Run, true},
#endif
  };
  const OrtCustomOp callbacks = MakeCallbacks();
  std::vector<CustomOp> all;
  for (const Device& device : devices) {
    for (const Operator& op : Operators()) {
      if (op.devices == Devices::kCpu && device.run != cpu::Run) continue;
      OrtCustomOp own = callbacks;
      // On its way to a shape function, ONNX Runtime 1.20 crashes on an input with an empty name. 1.32 does not.
      if (op.inputs.back().optional && !RuntimeIsAtLeast(32)) own.InferOutputShapeFn = nullptr;
      for (const Overload& overload : op.overloads) {
        CustomOp custom = {own, &op, &overload, device, overload.inputs};
        all.push_back(custom);
        if (const std::optional<size_t> scales = FindScales(op, overload)) {
          custom.input_types[*scales] = DataType::kFloat16;
          all.push_back(custom);
        }
      }
    }
  }
  return all;
}

}  // namespace

const std::vector<CustomOp>& CustomOps() {
  // Never destroyed: sessions point into it for as long as they live.
  static const auto* const all = new std::vector<CustomOp>(MakeCustomOps());
  return *all;
}

}  // namespace ortops::ort
