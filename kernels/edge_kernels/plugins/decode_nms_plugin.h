// EdgeDecodeNms(thresholds, one raw map for each stride...) -> count (batch, 1), detections (batch, 300, 6).
// Boxes are in network pixels. Attributes: coding, classes, strides, and priors as (level, anchor, width and height).
#pragma once
#include <algorithm>
#include <cstring>

#include "nms.cuh"
#include "plugin_base.h"

namespace edge {

class DecodeNmsPlugin final : public Plugin<DecodeNmsPlugin> {
public:
    static constexpr const char* kName = "EdgeDecodeNms";

    static std::vector<PluginField> field_names() {
        return {{"coding", nullptr, PluginFieldType::kINT32, 1}, {"classes", nullptr, PluginFieldType::kINT32, 1},
                {"strides", nullptr, PluginFieldType::kINT32, 0}, {"priors", nullptr, PluginFieldType::kFLOAT32, 0}};
    }

    bool read(const PluginFieldCollection& fields) {
        levels_ = copy_field(fields, "strides", strides_, kMaxLevels);
        const int sides = copy_field(fields, "priors", priors_, kMaxLevels * kMaxAnchors * 2);
        if (!copy_field(fields, "coding", &coding_, 1) || !copy_field(fields, "classes", &classes_, 1) || !levels_) return false;
        anchors_ = sides / (2 * levels_);
        return coding_ >= kFree && coding_ <= kYolov5 && classes_ >= 1 && anchors_ >= 1 && anchors_ <= kMaxAnchors &&
               sides == 2 * levels_ * anchors_ && *std::min_element(strides_, strides_ + levels_) >= 1;
    }

    const PluginFieldCollection* getFieldsToSerialize() noexcept override {
        stored_[0] = {"coding", &coding_, PluginFieldType::kINT32, 1};
        stored_[1] = {"classes", &classes_, PluginFieldType::kINT32, 1};
        stored_[2] = {"strides", strides_, PluginFieldType::kINT32, levels_};
        stored_[3] = {"priors", priors_, PluginFieldType::kFLOAT32, 2 * levels_ * anchors_};
        collection_ = {4, stored_};
        return &collection_;
    }

    int32_t getNbOutputs() const noexcept override { return 2; }

    int32_t getOutputDataTypes(DataType* outputs, int32_t, const DataType*, int32_t) const noexcept override {
        outputs[0] = DataType::kINT32;
        outputs[1] = DataType::kFLOAT;
        return 0;
    }

    int32_t getOutputShapes(const DimsExprs* inputs, int32_t count, const DimsExprs*, int32_t, DimsExprs* outputs, int32_t,
                            IExprBuilder& builder) noexcept override {
        if (count != 1 + levels_) return 1;
        outputs[0].nbDims = 2;
        outputs[1].nbDims = 3;
        outputs[0].d[0] = outputs[1].d[0] = inputs[1].d[0];
        outputs[0].d[1] = builder.constant(1);
        outputs[1].d[1] = builder.constant(kMaxDetections);
        outputs[1].d[2] = builder.constant(6);
        return 0;
    }

    bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t inputs, int32_t) noexcept override {
        const PluginTensorDesc& tensor = tensors[position].desc;
        if (position == 0 || position > inputs) return is_linear(tensor, DataType::kFLOAT);
        if (position == inputs) return is_linear(tensor, DataType::kINT32);
        return is_real(tensor.type) && is_linear(tensor, tensors[1].desc.type);
    }

    size_t getWorkspaceSize(const DynamicPluginTensorDesc* inputs, int32_t, const DynamicPluginTensorDesc*,
                            int32_t) const noexcept override {
        return size_t(inputs[1].max.d[0]) * slots([&](int level) { return inputs[1 + level].max; }) * kCandidateBytes;
    }

    int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t count, const PluginTensorDesc*, int32_t) noexcept override {
        const auto fits = [&](const PluginTensorDesc& map) {
            return map.dims.nbDims == 4 && map.dims.d[0] == inputs[1].dims.d[0] && map.dims.d[1] == anchors_ * (5 + int64_t(classes_));
        };
        return count == 1 + levels_ && volume(inputs[0].dims) == 2 && std::all_of(inputs + 1, inputs + count, fits) ? 0 : 1;
    }

    int32_t enqueue(const PluginTensorDesc* descs, const PluginTensorDesc*, const void* const* inputs, void* const* outputs,
                    void* workspace, cudaStream_t stream) noexcept override {
        DetectArgs args{{}, anchors_, classes_, coding_, descs[1].type == DataType::kHALF,
                        slots([&](int level) { return descs[1 + level].dims; }), static_cast<const float*>(inputs[0]), nullptr,
                        static_cast<unsigned char*>(workspace), static_cast<int*>(outputs[0]), static_cast<float*>(outputs[1])};
        for (int level = 0; level < levels_; ++level) {
            const Dims& dims = descs[1 + level].dims;
            args.levels[level] = {inputs[1 + level], int(dims.d[2]), int(dims.d[3]), strides_[level], {}};
            std::memcpy(args.levels[level].priors, priors_ + 2 * anchors_ * level, 2 * anchors_ * sizeof(float));
        }
        const int64_t batch = descs[1].dims.d[0];
        return !(launch(edge_decode, args.slots / kDecodeThreads, batch, kDecodeThreads, args, stream) &&
                 launch(edge_nms, 1, batch, kNmsThreads, args, stream));
    }

private:
    // Returns how many values the field holds, or 0 if it is missing, too long or not numeric.
    template <typename T>
    static int copy_field(const PluginFieldCollection& fields, const char* name, T* out, int room) {
        for (int index = 0; index < fields.nbFields; ++index) {
            const PluginField& field = fields.fields[index];
            if (std::strcmp(field.name, name) != 0 || !field.data || field.length < 1 || field.length > room) continue;
            const auto copy = [&](auto value) {  // a plan's fields need not be aligned
                for (int k = 0; k < field.length; ++k) {
                    std::memcpy(&value, static_cast<const char*>(field.data) + k * sizeof(value), sizeof(value));
                    out[k] = T(value);
                }
                return field.length;
            };
            if (field.type == PluginFieldType::kINT32) return copy(int32_t{});
            if (field.type == PluginFieldType::kINT64) return copy(int64_t{});
            if (field.type == PluginFieldType::kFLOAT32) return copy(float{});
        }
        return 0;
    }

    template <typename DimsOf>
    int slots(DimsOf dims_of) const {
        int64_t candidates = 0;
        for (int level = 0; level < levels_; ++level) candidates += anchors_ * dims_of(level).d[2] * dims_of(level).d[3];
        return int((candidates + kDecodeThreads - 1) / kDecodeThreads * kDecodeThreads);
    }

    int32_t coding_ = 0, classes_ = 0, levels_ = 0, anchors_ = 0, strides_[kMaxLevels] = {};
    float priors_[kMaxLevels * kMaxAnchors * 2] = {};
    PluginField stored_[4];
    PluginFieldCollection collection_{};
};

}  // namespace edge
