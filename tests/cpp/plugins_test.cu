// Drives both plugins through IPluginV3 as TensorRT would. nvcc builds it for a GPU; g++, with the kernels on the host.
#include <cuda_runtime_api.h>

#ifndef __CUDACC__
#include <NvInferRuntime.h>

#include "cuda_on_host.h"
#endif

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>

#include "library.cu"

#define CHECK(condition) \
    if (!(condition)) std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition), std::exit(1)

using namespace nvinfer1;

#ifndef __CUDACC__
extern "C" {
cudaError_t cudaMalloc(void** pointer, size_t size) { return posix_memalign(pointer, 256, size) ? cudaErrorMemoryAllocation : cudaSuccess; }
cudaError_t cudaFree(void* pointer) { return std::free(pointer), cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) { return std::memcpy(to, from, size), cudaSuccess; }
cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** args, size_t, cudaStream_t) {
    const bool sk = kernel == (void*)edge::edge_sk_pool || kernel == (void*)edge::edge_sk_blend;
    host::run_grid(grid.x, grid.y, block.x, true, [&] {
        sk ? ((void (*)(edge::SkArgs))kernel)(*(edge::SkArgs*)*args) : ((void (*)(edge::DetectArgs))kernel)(*(edge::DetectArgs*)*args);
    });
    return cudaSuccess;
}
}
#endif

// Runs `work` on a stream. On a GPU it is captured first, which fails if it allocates or waits.
template <typename Work>
void run_captured(Work work) {
#ifdef __CUDACC__
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(!cudaDeviceSynchronize() && !cudaStreamCreate(&stream) && !cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    work(stream);
    CHECK(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&executable, graph, 0));
    CHECK(!cudaGraphLaunch(executable, stream) && !cudaStreamSynchronize(stream));
#else
    work(nullptr);
#endif
}

struct Constant final : IDimensionExpr, apiv::VDimensionExpr {
    int64_t value;
    explicit Constant(int64_t given) : value(given) { mImpl = this; }
    ~Constant() noexcept override = default;
    bool isConstant() const noexcept override { return true; }
    int64_t getConstantValue() const noexcept override { return value; }
    bool isSizeTensor() const noexcept override { return false; }
};

struct Expressions final : IExprBuilder, apiv::VExprBuilder {
    std::deque<Constant> made;
    Expressions() { mImpl = this; }
    ~Expressions() noexcept override = default;
    const IDimensionExpr* constant(int64_t value) noexcept override { return &made.emplace_back(value); }
    const IDimensionExpr* operation(DimensionOperation, const IDimensionExpr&, const IDimensionExpr&) noexcept override { std::abort(); }
    const IDimensionExpr* declareSizeTensor(int32_t, const IDimensionExpr&, const IDimensionExpr&) override { std::abort(); }
};

// FP16 for normal numbers and zero, which is all that these tests hold.
uint16_t to_half(float value) {
    int exponent;
    const float fraction = std::frexp(std::fabs(value), &exponent);
    return value == 0 ? 0 : uint16_t((value < 0) << 15 | (exponent + 14) << 10 | int(fraction * 2048 - 1024));
}

float from_half(uint16_t bits) { return bits & 0x7c00 ? std::ldexp(bits >> 15 ? -1.0f : 1.0f, (bits >> 10 & 31) - 25) * (1024 + bits % 1024) : 0; }

// Values in NCHW order, and their copy on the device in the descriptor's type and format.
struct Tensor {
    PluginTensorDesc desc{};
    std::vector<float> values;
    std::shared_ptr<void> device;

    Tensor(Dims dims, DataType type = DataType::kFLOAT, TensorFormat format = TensorFormat::kLINEAR) : values(edge::volume(dims)) {
        desc.dims = dims, desc.type = type, desc.format = format;
    }

    size_t place(size_t index) const {
        if (desc.format == TensorFormat::kLINEAR) return index;
        const size_t channels = desc.dims.d[1], pixels = desc.dims.d[2] * desc.dims.d[3];
        return (index / pixels / channels * pixels + index % pixels) * ((channels + 7) / 8 * 8) + index / pixels % channels;
    }

    size_t bytes() const {
        const size_t count = desc.format == TensorFormat::kLINEAR ? values.size() : (place(values.size() - 1) + 8) / 8 * 8;
        return count * (desc.type == DataType::kHALF ? 2 : 4);
    }

    void* upload() {
        std::vector<uint16_t> halves(bytes() / 2);
        for (size_t k = 0; desc.type == DataType::kHALF && k < values.size(); ++k) halves[place(k)] = to_half(values[k]);
        void* pointer;
        CHECK(!cudaMalloc(&pointer, bytes()));
        CHECK(!cudaMemcpy(pointer, desc.type == DataType::kHALF ? (void*)halves.data() : values.data(), bytes(), cudaMemcpyDefault));
        device.reset(pointer, cudaFree);
        return pointer;
    }

    void download() {
        std::vector<uint16_t> raw(bytes() / 2);
        CHECK(!cudaMemcpy(raw.data(), device.get(), bytes(), cudaMemcpyDefault));
        for (size_t k = 0; k < values.size(); ++k) {
            if (desc.type == DataType::kFLOAT) std::memcpy(&values[k], &raw[2 * k], 4);
            else values[k] = desc.type == DataType::kHALF ? from_half(raw[place(k)]) : int32_t(raw[2 * k] | uint32_t(raw[2 * k + 1]) << 16);
        }
    }
};

using Owned = std::unique_ptr<IPluginV3>;

IPluginV3OneBuild& build(const Owned& plugin) { return *static_cast<IPluginV3OneBuild*>(plugin->getCapabilityInterface(PluginCapabilityType::kBUILD)); }
IPluginV3OneRuntime& runtime(const Owned& plugin) { return *static_cast<IPluginV3OneRuntime*>(plugin->getCapabilityInterface(PluginCapabilityType::kRUNTIME)); }

Owned create(const std::string& name, std::vector<PluginField> fields, TensorRTPhase phase = TensorRTPhase::kBUILD) {
    int32_t count;
    IPluginCreatorInterface* const* creators = getCreators(count);
    const PluginFieldCollection collection{int32_t(fields.size()), fields.data()};
    for (int index = 0; index < count; ++index) {
        auto* creator = static_cast<IPluginCreatorV3One*>(creators[index]);
        if (name == creator->getPluginName()) return Owned(creator->createPlugin("layer", &collection, phase));
    }
    std::abort();
}

// What a plan does: clone, serialise, destroy every earlier copy, create again, and attach to a context.
Owned through_a_plan(Owned plugin) {
    plugin.reset(plugin->clone());
    const std::string name = static_cast<IPluginV3OneCore*>(plugin->getCapabilityInterface(PluginCapabilityType::kCORE))->getPluginName();
    const PluginFieldCollection* stored = runtime(plugin).getFieldsToSerialize();
    std::deque<std::string> bytes;
    std::vector<PluginField> fields;
    for (int index = 0; index < stored->nbFields; ++index) {
        const PluginField& field = stored->fields[index];
        const char* data = bytes.emplace_back("?" + std::string((const char*)field.data, 4 * field.length)).data() + 1;  // unaligned
        fields.emplace_back(bytes.emplace_back(field.name).c_str(), data, field.type, field.length);
    }
    plugin.reset();
    return Owned(runtime(create(name, fields, TensorRTPhase::kRUNTIME)).attachToContext(nullptr));
}

std::vector<DynamicPluginTensorDesc> describe(const std::vector<Tensor>& tensors) {
    std::vector<DynamicPluginTensorDesc> descs;
    for (const Tensor& tensor : tensors) descs.push_back({tensor.desc, tensor.desc.dims, tensor.desc.dims, tensor.desc.dims});
    return descs;
}

bool accepts(const Owned& plugin, const std::vector<Tensor>& tensors) {
    const int outputs = build(plugin).getNbOutputs(), inputs = int(tensors.size()) - outputs;
    std::vector<PluginTensorDesc> descs;
    for (int position = 0; position < inputs + outputs; ++position) {
        if (!build(plugin).supportsFormatCombination(position, describe(tensors).data(), inputs, outputs)) return false;
        descs.push_back(tensors[position].desc);
    }
    return runtime(plugin).onShapeChange(descs.data(), inputs, descs.data() + inputs, outputs) == 0;
}

// `tensors` are the inputs, then the outputs that the plugin must declare and fill.
void build_and_run(Owned plugin, std::vector<Tensor>& tensors) {
    const int outputs = build(plugin).getNbOutputs(), inputs = int(tensors.size()) - outputs;
    Expressions expressions;
    std::vector<DimsExprs> shapes(tensors.size());
    std::vector<DataType> types(tensors.size(), DataType::kBOOL);
    for (int input = 0; input < inputs; ++input) {
        const Dims& dims = tensors[input].desc.dims;
        types[input] = tensors[input].desc.type, shapes[input].nbDims = dims.nbDims;
        for (int axis = 0; axis < dims.nbDims; ++axis) shapes[input].d[axis] = expressions.constant(dims.d[axis]);
    }
    CHECK(!build(plugin).getOutputDataTypes(&types[inputs], outputs, types.data(), inputs));
    CHECK(!build(plugin).getOutputShapes(shapes.data(), inputs, nullptr, 0, &shapes[inputs], outputs, expressions));
    for (size_t output = inputs; output < tensors.size(); ++output) {
        const PluginTensorDesc& desc = tensors[output].desc;
        CHECK(types[output] == desc.type && shapes[output].nbDims == desc.dims.nbDims);
        for (int axis = 0; axis < desc.dims.nbDims; ++axis) CHECK(shapes[output].d[axis]->getConstantValue() == desc.dims.d[axis]);
    }
    const auto dynamic = describe(tensors);
    CHECK(!build(plugin).configurePlugin(dynamic.data(), inputs, &dynamic[inputs], outputs));
    Tensor workspace(Dims{1, {int64_t(build(plugin).getWorkspaceSize(dynamic.data(), inputs, &dynamic[inputs], outputs) / 4)}});

    plugin = through_a_plan(std::move(plugin));
    CHECK(accepts(plugin, tensors));
    std::vector<PluginTensorDesc> descs;
    std::vector<void*> pointers;
    for (Tensor& tensor : tensors) descs.push_back(tensor.desc), pointers.push_back(tensor.upload());
    void* scratch = workspace.upload();
    run_captured([&](cudaStream_t stream) {
        CHECK(!runtime(plugin).enqueue(descs.data(), &descs[inputs], pointers.data(), &pointers[inputs], scratch, stream));
    });
    for (Tensor& tensor : tensors) tensor.download();
}

void test_sk_select(DataType type, TensorFormat format, int channels, int side) {
    const int hidden = 5, pixels = side * side;
    const Tensor map(Dims4{2, channels, side, side}, type, format);
    std::vector<Tensor> tensors{map, map, Dims{Dims4{hidden, channels, 1, 1}}, Dims{1, {hidden}}, Dims{Dims4{channels, hidden, 1, 1}}, Dims{1, {channels}}, map};
    for (Tensor& tensor : tensors) {
        for (float& value : tensor.values) value = float(std::rand() % 65 - 24) / 32;
    }
    build_and_run(create("EdgeSkSelect", {}), tensors);

    const auto &a = tensors[0].values, &b = tensors[1].values, &out = tensors[6].values;
    for (int image = 0, size = channels * pixels; image < 2; ++image) {
        std::vector<double> fused(tensors[3].values.begin(), tensors[3].values.end());
        for (int unit = 0; unit < hidden; ++unit) {
            for (int k = 0; k < size; ++k) fused[unit] += tensors[2].values[unit * channels + k / pixels] * (a[image * size + k] + b[image * size + k]) / pixels;
        }
        for (int k = image * size; k < (image + 1) * size; ++k) {
            const int channel = k / pixels % channels;
            double logit = tensors[5].values[channel];
            for (int unit = 0; unit < hidden; ++unit) logit += tensors[4].values[channel * hidden + unit] * std::fmax(fused[unit], 0);
            CHECK(std::fabs(out[k] - (a[k] / (1 + std::exp(-logit)) + b[k] / (1 + std::exp(logit)))) < 2e-3);
        }
    }

    const auto refused = [&](auto change) {
        std::vector<Tensor> changed = tensors;
        change(changed);
        return !accepts(create("EdgeSkSelect", {}), changed);
    };
    CHECK(refused([](auto& all) { all[0].desc.type = all[1].desc.type = all[6].desc.type = DataType::kINT8; }));
    CHECK(refused([](auto& all) { all[6].desc.format = TensorFormat::kCHW32; }));
    CHECK(refused([](auto& all) { all[2].desc.type = DataType::kHALF; }));
    CHECK(refused([](auto& all) { ++all[1].desc.dims.d[2]; }));
    CHECK(refused([](auto& all) { ++all[4].desc.dims.d[0]; }));
}

void test_decode_nms(DataType type) {
    const int32_t coding = 1, classes = 2;
    const int64_t strides[] = {8, 16};
    const float priors[] = {10, 12, 20, 24, 40, 48, 80, 96};
    const std::vector<PluginField> fields{{"strides", strides, PluginFieldType::kINT64, 2}, {"priors", priors, PluginFieldType::kFLOAT32, 8},
                                          {"coding", &coding, PluginFieldType::kINT32, 1}, {"classes", &classes, PluginFieldType::kINT32, 1}};
    std::vector<Tensor> tensors{Dims{1, {2}}, {Dims4{2, 14, 12, 20}, type}, {Dims4{2, 14, 6, 10}, type}, {Dims2{2, 1}, DataType::kINT32}, Dims{Dims3{2, 300, 6}}};
    tensors[0].values = {0.3f, 0.5f};  // a map of zeros scores 0.25
    const auto face = [&](int anchor, int row, int column, float objectness) {
        float* cell = &tensors[2].values[((2 + anchor) * 7 * 6 + row) * 10 + column];  // in the second image
        cell[4 * 60] = objectness, cell[6 * 60] = 16;
    };
    face(1, 2, 3, 16), face(1, 2, 4, 2), face(0, 5, 9, 0);  // the first hides the second
    build_and_run(create("EdgeDecodeNms", fields), tensors);

    const float expected[] = {16, -8, 96, 88, 1, 1, 132, 64, 172, 112, 0.5, 1, 0};
    CHECK(tensors[3].values[0] == 0 && tensors[3].values[1] == 2);
    for (int k = 0; k < 13; ++k) CHECK(std::fabs(tensors[4].values[1800 + k] - expected[k]) < 1e-4);

    for (size_t missing = 0; missing < fields.size(); ++missing) {
        std::vector<PluginField> fewer = fields;
        fewer.erase(fewer.begin() + missing);
        CHECK(!create("EdgeDecodeNms", fewer));
    }
    ++tensors[1].desc.dims.d[1];
    CHECK(!accepts(create("EdgeDecodeNms", fields), tensors));
    --tensors[1].desc.dims.d[1], tensors[2].desc.format = TensorFormat::kHWC8;
    CHECK(!accepts(create("EdgeDecodeNms", fields), tensors));
}

int main() {
    for (DataType type : {DataType::kFLOAT, DataType::kHALF}) {
        test_sk_select(type, TensorFormat::kLINEAR, 24, 20);
        test_sk_select(type, TensorFormat::kLINEAR, 10, 13);
        test_decode_nms(type);
    }
    test_sk_select(DataType::kHALF, TensorFormat::kHWC8, 72, 13);
    test_sk_select(DataType::kHALF, TensorFormat::kHWC8, 12, 5);
    std::puts("the plugins pass");
}
