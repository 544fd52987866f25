// What both plugins share: IPluginV3's boilerplate, their creator, and a checked launch.
#pragma once
#include <NvInferRuntime.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <new>
#include <vector>

namespace edge {

using namespace nvinfer1;

// `Self` gives kName, field_names(), and read(), which takes its attributes and says whether they are valid.
template <typename Self>
class Plugin : public IPluginV3, public IPluginV3OneCore, public IPluginV3OneBuild, public IPluginV3OneRuntime {
public:
    IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
        if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
        if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
        return static_cast<IPluginV3OneCore*>(this);
    }
    IPluginV3* clone() noexcept override { return new (std::nothrow) Self(static_cast<const Self&>(*this)); }
    IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
    const char* getPluginName() const noexcept override { return Self::kName; }
    const char* getPluginVersion() const noexcept override { return "1"; }
    const char* getPluginNamespace() const noexcept override { return ""; }

    // Shapes may still be open here. onShapeChange sees the real ones before every launch that they apply to.
    int32_t configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*, int32_t) noexcept override {
        return 0;
    }
};

template <typename Made>
class Creator final : public IPluginCreatorV3One {
public:
    const char* getPluginName() const noexcept override { return Made::kName; }
    const char* getPluginVersion() const noexcept override { return "1"; }
    const char* getPluginNamespace() const noexcept override { return ""; }
    const PluginFieldCollection* getFieldNames() noexcept override { return &names_; }

    IPluginV3* createPlugin(const char*, const PluginFieldCollection* fields, TensorRTPhase) noexcept override {
        Made plugin;
        return plugin.read(fields ? *fields : PluginFieldCollection{}) ? plugin.clone() : nullptr;
    }

private:
    std::vector<PluginField> fields_ = Made::field_names();
    PluginFieldCollection names_{int32_t(fields_.size()), fields_.data()};
};

template <typename Args>
bool launch(void (*kernel)(Args), int blocks, int64_t batch, int threads, Args args, cudaStream_t stream) {
    void* pointers[] = {&args};
    const dim3 grid(blocks, unsigned(batch));
    return cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, dim3(threads), pointers, 0, stream) == cudaSuccess;
}

inline bool is_real(DataType type) { return type == DataType::kFLOAT || type == DataType::kHALF; }

inline bool is_linear(const PluginTensorDesc& tensor, DataType type) {
    return tensor.type == type && tensor.format == TensorFormat::kLINEAR;
}

inline int64_t volume(const Dims& dims) {
    int64_t values = 1;
    for (int axis = 0; axis < dims.nbDims; ++axis) values *= dims.d[axis];
    return values;
}

}  // namespace edge
