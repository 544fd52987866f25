// EdgeSkSelect(a, b, reduce, reduce_bias, gate, gate_bias) -> blend.
// The weights are FP32 inputs, which TensorRT stores, so the plugin holds no state and no device memory.
#pragma once
#include <algorithm>

#include "plugin_base.h"
#include "sk_select.cuh"

namespace edge {

class SkSelectPlugin final : public Plugin<SkSelectPlugin> {
public:
    static constexpr const char* kName = "EdgeSkSelect";

    static std::vector<PluginField> field_names() { return {}; }
    bool read(const PluginFieldCollection&) { return true; }
    const PluginFieldCollection* getFieldsToSerialize() noexcept override { return &no_fields_; }

    int32_t getNbOutputs() const noexcept override { return 1; }

    int32_t getOutputDataTypes(DataType* outputs, int32_t, const DataType* inputs, int32_t count) const noexcept override {
        if (count != kInputs) return 1;
        outputs[0] = inputs[kA];
        return 0;
    }

    int32_t getOutputShapes(const DimsExprs* inputs, int32_t count, const DimsExprs*, int32_t, DimsExprs* outputs, int32_t,
                            IExprBuilder&) noexcept override {
        if (count != kInputs || inputs[kA].nbDims != 4) return 1;
        outputs[0] = inputs[kA];
        return 0;
    }

    // Channel-last is what FP16 convolutions use, so offering it saves a reformat on each side.
    bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t, int32_t) noexcept override {
        const PluginTensorDesc &tensor = tensors[position].desc, &a = tensors[kA].desc;
        if (position == kB || position == kInputs) return tensor.type == a.type && tensor.format == a.format;
        if (position != kA) return is_linear(tensor, DataType::kFLOAT);
        return a.format == TensorFormat::kHWC8 ? a.type == DataType::kHALF : a.format == TensorFormat::kLINEAR && is_real(a.type);
    }

    size_t getWorkspaceSize(const DynamicPluginTensorDesc* inputs, int32_t, const DynamicPluginTensorDesc*,
                            int32_t) const noexcept override {
        return inputs[kA].max.d[0] * kSkMaxBlocks * volume(inputs[kReduceBias].max) * sizeof(float);
    }

    int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t count, const PluginTensorDesc*, int32_t) noexcept override {
        if (count != kInputs) return 1;
        const Dims &a = inputs[kA].dims, &b = inputs[kB].dims;
        const int64_t channels = a.d[1], hidden = volume(inputs[kReduceBias].dims);
        const bool maps = a.nbDims == 4 && b.nbDims == 4 && std::equal(a.d, a.d + 4, b.d) && volume(a) > 0;
        const bool weights = volume(inputs[kReduce].dims) == hidden * channels && volume(inputs[kGate].dims) == hidden * channels &&
                             volume(inputs[kGateBias].dims) == channels;
        return maps && weights && hidden >= 1 && hidden <= kSkMaxHidden ? 0 : 1;
    }

    int32_t enqueue(const PluginTensorDesc* descs, const PluginTensorDesc*, const void* const* inputs, void* const* outputs,
                    void* workspace, cudaStream_t stream) noexcept override {
        const auto floats = [&](Input input) { return static_cast<const float*>(inputs[input]); };
        const Dims& dims = descs[kA].dims;
        const int channels = int(dims.d[1]), pixels = int(dims.d[2] * dims.d[3]);
        const SkArgs args{inputs[kA], inputs[kB], outputs[0], floats(kReduce), floats(kReduceBias), floats(kGate), floats(kGateBias),
                          static_cast<float*>(workspace), channels, pixels, int(volume(descs[kReduceBias].dims)),
                          descs[kA].type == DataType::kHALF, descs[kA].format == TensorFormat::kHWC8 ? (channels + 7) / 8 * 8 : 0};
        const int blocks = std::min(std::max(channels * pixels / kSkValuesPerBlock, 1), int(kSkMaxBlocks));
        return !(launch(edge_sk_pool, blocks, dims.d[0], kSkThreads, args, stream) &&
                 launch(edge_sk_blend, blocks, dims.d[0], kSkThreads, args, stream));
    }

private:
    enum Input { kA, kB, kReduce, kReduceBias, kGate, kGateBias, kInputs };
    PluginFieldCollection no_fields_{};
};

}  // namespace edge
