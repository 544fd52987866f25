// A stand-in for libcuda.so.1, which NVIDIA's real Python bindings load and call.
//
// Device memory is heap memory, so ASan guards it. Work runs only when the stream is synchronised, so a missing wait
// gives a wrong result. Calls fail as CUDA's do when no context is current, or when a capture forbids them.
#include <cuda.h>

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "cuda_on_host.h"
#include "kernels.cu"

namespace {

using Work = std::vector<std::function<void()>>;
using Kernel = std::function<std::function<void()>(void*)>;

struct Stream {
    Work queued;
    std::unique_ptr<Work> capture;
};

std::recursive_mutex lock;
std::map<char*, std::pair<size_t, CUmemorytype>> blocks;
std::set<Stream*> streams;
std::map<std::string, long> counts;
std::string failing;
thread_local int contexts;

#define ENTER()                                   \
    std::lock_guard guard(lock);                  \
    ++counts[__func__];                           \
    if (failing == __func__) return CUDA_ERROR_LAUNCH_FAILED
#define IN_CONTEXT() \
    ENTER();         \
    if (!contexts) return CUDA_ERROR_INVALID_CONTEXT
#define OUTSIDE_CAPTURE() \
    IN_CONTEXT();         \
    for (Stream* open : streams) if (open->capture) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED

int kind_of(const void* pointer, size_t size = 1) {
    auto block = blocks.upper_bound((char*)pointer);
    if (block == blocks.begin()) return 0;
    --block;
    return (char*)pointer + size <= block->first + block->second.first ? block->second.second : 0;
}

CUresult queue(Stream* stream, std::function<void()> work) {
    if (!streams.count(stream)) return CUDA_ERROR_INVALID_HANDLE;
    (stream->capture ? *stream->capture : stream->queued).push_back(work);
    return CUDA_SUCCESS;
}

void flush(Stream* stream) {
    for (auto& work : Work(std::move(stream->queued))) work();
}

CUresult allocate(void** pointer, size_t size, CUmemorytype kind) {
    if (!size || posix_memalign(pointer, 256, size)) return CUDA_ERROR_INVALID_VALUE;
    std::memset(*pointer, 0xff, size);  // NaN, to anything that reads it unset
    blocks[(char*)*pointer] = {size, kind};
    return ++counts["live"], CUDA_SUCCESS;
}

CUresult release(void* pointer) {
    for (Stream* stream : streams) flush(stream);
    if (!blocks.erase((char*)pointer)) return CUDA_ERROR_INVALID_VALUE;
    return std::free(pointer), --counts["live"], CUDA_SUCCESS;
}

template <typename Args>
Kernel bound(void (*kernel)(Args)) {
    return [=](void* arguments) { return [kernel, copy = *(Args*)arguments] { kernel(copy); }; };
}

std::map<std::string, std::pair<Kernel, bool>> kernels = {
    {"edge_letterbox", {bound(edge::edge_letterbox), false}}, {"edge_decode", {bound(edge::edge_decode), false}},
    {"edge_nms", {bound(edge::edge_nms), true}},              {"edge_sk_pool", {bound(edge::edge_sk_pool), true}},
    {"edge_sk_blend", {bound(edge::edge_sk_blend), true}},
};

CUresult made() { return ++counts["live"], CUDA_SUCCESS; }
CUresult gone() { return --counts["live"], CUDA_SUCCESS; }

CUresult Init(unsigned) { return CUDA_SUCCESS; }
CUresult DriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult DeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult DeviceGet(CUdevice* device, int index) { return *device = 0, index ? CUDA_ERROR_INVALID_DEVICE : CUDA_SUCCESS; }
CUresult DeviceGetName(char* name, int, CUdevice) { return std::strcpy(name, "Simulated"), CUDA_SUCCESS; }
CUresult DeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8
             : attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED             ? !!std::getenv("SIMULATE_JETSON")
                                                                       : 7;
    return CUDA_SUCCESS;
}
CUresult DevicePrimaryCtxRetain(void** context, CUdevice) { ENTER(); return *context = &lock, made(); }
CUresult DevicePrimaryCtxRelease(CUdevice) { ENTER(); return gone(); }
CUresult CtxPushCurrent(void*) { return ++contexts, CUDA_SUCCESS; }
CUresult CtxPopCurrent(void** context) { return *context = &lock, --contexts, CUDA_SUCCESS; }

CUresult MemAlloc(void** pointer, size_t size) { OUTSIDE_CAPTURE(); return allocate(pointer, size, CU_MEMORYTYPE_DEVICE); }
CUresult MemHostAlloc(void** pointer, size_t size, unsigned) { OUTSIDE_CAPTURE(); return allocate(pointer, size, CU_MEMORYTYPE_HOST); }
CUresult MemFree(void* pointer) { OUTSIDE_CAPTURE(); return release(pointer); }
CUresult MemFreeHost(void* pointer) { IN_CONTEXT(); return release(pointer); }
CUresult MemGetInfo(size_t* free, size_t* total) {
    IN_CONTEXT();
    *free = *total = size_t(1) << 34;
    for (auto& block : blocks) *free -= block.second.first;
    return CUDA_SUCCESS;
}
CUresult MemHostGetDevicePointer(void** mapped, void* pointer, unsigned) {
    IN_CONTEXT();
    return *mapped = pointer, kind_of(pointer) == CU_MEMORYTYPE_HOST ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult PointerGetAttribute(int* value, CUpointer_attribute attribute, void* pointer) {
    ENTER();
    *value = attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? kind_of(pointer) : 0;
    return kind_of(pointer) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// As in CUDA, a copy from or to ordinary memory happens before the call returns.
CUresult copy(void* to, const void* from, size_t size, const void* on_host, Stream* stream) {
    if (kind_of(on_host == to ? from : to, size) != CU_MEMORYTYPE_DEVICE) return CUDA_ERROR_INVALID_VALUE;
    const CUresult result = queue(stream, [=] { std::memcpy(to, from, size); });
    if (!result && !kind_of(on_host)) flush(stream);
    return result;
}
CUresult MemcpyHtoDAsync(void* to, const void* from, size_t size, Stream* stream) {
    IN_CONTEXT();
    return counts["uploaded"] += size, copy(to, from, size, from, stream);
}
CUresult MemcpyDtoHAsync(void* to, const void* from, size_t size, Stream* stream) { IN_CONTEXT(); return copy(to, from, size, to, stream); }
CUresult Memcpy2DAsync(const CUDA_MEMCPY2D* rows, Stream* stream) {
    IN_CONTEXT();
    if (rows->WidthInBytes > std::min(rows->srcPitch, rows->dstPitch)) return CUDA_ERROR_INVALID_VALUE;
    for (size_t row = 0; row < rows->Height; ++row) {
        const char* from = (const char*)rows->srcHost + row * rows->srcPitch;
        if (CUresult result = copy((char*)rows->dstDevice + row * rows->dstPitch, from, rows->WidthInBytes, from, stream)) return result;
    }
    return counts["uploaded"] += rows->Height * rows->WidthInBytes, CUDA_SUCCESS;
}

CUresult StreamCreate(Stream** stream, unsigned) { IN_CONTEXT(); return streams.insert(*stream = new Stream), made(); }
CUresult StreamDestroy(Stream* stream) { IN_CONTEXT(); return streams.erase(stream), delete stream, gone(); }
CUresult StreamSynchronize(Stream* stream) { OUTSIDE_CAPTURE(); return flush(stream), CUDA_SUCCESS; }
CUresult EventCreate(Stream*** event, unsigned) { IN_CONTEXT(); return *event = new Stream*(), made(); }
CUresult EventDestroy(Stream** event) { IN_CONTEXT(); return delete event, gone(); }
CUresult EventRecord(Stream** event, Stream* stream) { IN_CONTEXT(); return *event = stream, CUDA_SUCCESS; }
CUresult StreamWaitEvent(Stream* stream, Stream** event, unsigned) {
    IN_CONTEXT();
    return queue(stream, [other = *event] { if (streams.count(other)) flush(other); });
}

CUresult ModuleLoadData(void** module, const char* image) {
    IN_CONTEXT();
    return *module = &kernels, std::memcmp(image, "\177ELF", 4) ? CUDA_ERROR_INVALID_IMAGE : made();
}
CUresult ModuleUnload(void*) { IN_CONTEXT(); return gone(); }
CUresult ModuleGetFunction(void** function, void*, const char* name) {
    IN_CONTEXT();
    return kernels.count(name) ? (*function = &kernels[name], CUDA_SUCCESS) : CUDA_ERROR_NOT_FOUND;
}
CUresult LaunchKernel(std::pair<Kernel, bool>* kernel, unsigned grid, unsigned batch, unsigned, unsigned threads, unsigned, unsigned,
                      unsigned, Stream* stream, void** arguments, void**) {
    IN_CONTEXT();
    if (!grid || !batch || threads % 32) return CUDA_ERROR_INVALID_VALUE;
    return queue(stream, [=, body = kernel->first(*arguments)] { host::run_grid(grid, batch, threads, kernel->second, body); });
}
CUresult LaunchHostFunc(Stream* stream, void (*function)()) { IN_CONTEXT(); return queue(stream, function); }

CUresult StreamBeginCapture(Stream* stream, int) { OUTSIDE_CAPTURE(); return stream->capture.reset(new Work), CUDA_SUCCESS; }
CUresult StreamEndCapture(Stream* stream, Work** graph) { IN_CONTEXT(); return *graph = stream->capture.release(), made(); }
CUresult GraphInstantiateWithFlags(Work** copy, Work* graph, unsigned long long) { IN_CONTEXT(); return *copy = new Work(*graph), made(); }
CUresult GraphDestroy(Work* graph) { IN_CONTEXT(); return delete graph, gone(); }
CUresult GraphExecDestroy(Work* graph) { return GraphDestroy(graph); }
CUresult GraphLaunch(Work* graph, Stream* stream) {
    IN_CONTEXT();
    for (auto& work : *graph) queue(stream, work);
    return CUDA_SUCCESS;
}

#define ENTRY(name) {"cu" #name, (void*)name}
const std::map<std::string, void*> entries = {
    ENTRY(Init), ENTRY(DriverGetVersion), ENTRY(DeviceGetCount), ENTRY(DeviceGet), ENTRY(DeviceGetName), ENTRY(DeviceGetAttribute),
    ENTRY(DevicePrimaryCtxRetain), ENTRY(DevicePrimaryCtxRelease), ENTRY(CtxPushCurrent), ENTRY(CtxPopCurrent), ENTRY(MemAlloc),
    ENTRY(MemHostAlloc), ENTRY(MemFree), ENTRY(MemFreeHost), ENTRY(MemHostGetDevicePointer), ENTRY(PointerGetAttribute),
    ENTRY(MemcpyHtoDAsync), ENTRY(MemcpyDtoHAsync), ENTRY(Memcpy2DAsync), ENTRY(StreamCreate), ENTRY(StreamDestroy),
    ENTRY(StreamSynchronize), ENTRY(EventCreate), ENTRY(EventDestroy), ENTRY(EventRecord), ENTRY(StreamWaitEvent),
    ENTRY(ModuleLoadData), ENTRY(ModuleUnload), ENTRY(ModuleGetFunction), ENTRY(LaunchKernel), ENTRY(LaunchHostFunc),
    ENTRY(StreamBeginCapture), ENTRY(StreamEndCapture), ENTRY(GraphInstantiateWithFlags), ENTRY(GraphDestroy),
    ENTRY(GraphExecDestroy), ENTRY(GraphLaunch), ENTRY(MemGetInfo),
};

}  // namespace

extern "C" {

CUresult cuGetProcAddress_v2(const char* name, void** function, int, cuuint64_t, CUdriverProcAddressQueryResult*) {
    // cuda-bindings 12.8 asks for this very function, and makes its later look-ups through the answer.
    if (std::string(name) == "cuGetProcAddress") return *function = reinterpret_cast<void*>(cuGetProcAddress_v2), CUDA_SUCCESS;
    return *function = entries.count(name) ? entries.at(name) : nullptr, CUDA_SUCCESS;
}

// For tests: how often a call was made, the bytes "uploaded", or the resources still "live"; and a call to fail.
long simulator_count(const char* name) { return counts[name]; }
void simulator_fail(const char* name) { failing = name; }
int simulator_queue(void* stream, void (*function)()) { return LaunchHostFunc((Stream*)stream, function); }

// The sizes of the kernels' argument structs, for comparison with their Python mirrors.
extern const int simulator_sizes[] = {sizeof(edge::Frame), sizeof(edge::LetterboxArgs), sizeof(edge::DetectArgs), sizeof(edge::SkArgs)};
}
