// The Fuse and Select steps of selective-kernel attention, in two launches and five passes over memory.
//
// The first fully connected layer is linear in the pooled sums, so edge_sk_pool applies it to each block's own share.
// edge_sk_blend then only adds up one short vector for each block, and works out the gates of its own channels.
// There are no atomics, so the result is the same on every run.
#pragma once
#include "common.cuh"

namespace edge {

constexpr int kSkThreads = 256, kSkWarps = kSkThreads / kWarp;
constexpr int kSkMaxBlocks = 256, kSkValuesPerBlock = 4096, kSkMaxHidden = kSkThreads;
constexpr int kSkTilePacks = 8, kSkMaxTile = 64;

struct SkArgs {
    const void *a, *b;
    void* out;
    const float *reduce, *reduce_bias;  // (hidden, channels), (hidden)
    const float *gate, *gate_bias;      // (channels, hidden), (channels)
    float* workspace;                   // (batch, blocks, hidden)
    int channels, pixels, hidden, half;
    int pixel_pitch;  // 0 for linear NCHW; for channel-last, the channels rounded up to a multiple of 16 bytes
};

// Splits an image into tiles of channels, and those into slices of pixels. Any number of blocks can share them.
// Linear: a warp takes one channel. Channel-last: eight neighbouring lanes take 128 bytes of one pixel.
template <typename T, int N, bool ChannelLast>
struct SkWalk {
    using Values = Pack<T, N>;
    static constexpr int kValues = N, kTile = ChannelLast ? kSkTilePacks * N : kSkWarps;
    static constexpr int kOwn = ChannelLast ? N : 1;  // channels of one thread
    static constexpr int kLanesAcross = ChannelLast ? kSkTilePacks : 1;

    int tiles, slices;

    __device__ explicit SkWalk(const SkArgs& args)
        : tiles((args.channels + kTile - 1) / kTile), slices(max(int(gridDim.x) / tiles, 1)) {}

    // The first of this thread's channels, within its tile.
    __device__ static int own() { return ChannelLast ? threadIdx.x % kSkTilePacks * N : threadIdx.x / kWarp; }

    // Calls visit(a, b, out) for each of this thread's packs in one slice of one tile.
    template <typename Visit>
    __device__ void each(const SkArgs& args, int item, Visit visit) const {
        const int channel = item % tiles * kTile + own();
        if (channel >= args.channels) return;
        const int team = ChannelLast ? kSkThreads / kSkTilePacks : kWarp, steps = ChannelLast ? args.pixels : args.pixels / N;
        const int member = ChannelLast ? threadIdx.x / kSkTilePacks : threadIdx.x % kWarp;
        const int pitch = ChannelLast ? args.pixel_pitch / N : 1;
        const long long image = blockIdx.y;
        const long long start = ChannelLast ? image * steps * pitch + channel / N : (image * args.channels + channel) * steps;
        const Values* __restrict__ a = static_cast<const Values*>(args.a) + start;
        const Values* __restrict__ b = static_cast<const Values*>(args.b) + start;
        Values* __restrict__ out = static_cast<Values*>(args.out) + start;
#pragma unroll 4
        for (int step = item / tiles * team + member; step < steps; step += slices * team) {
            visit(a[step * pitch], b[step * pitch], out[step * pitch]);
        }
    }
};

template <typename Walk>
__device__ inline void sk_pool(const SkArgs& args, const Walk walk, float (&sums)[kSkWarps][kSkMaxTile]) {
    using Values = typename Walk::Values;
    const int unit = threadIdx.x;
    float share = 0.0f;  // of this hidden unit's input
    for (int item = blockIdx.x; item < walk.tiles * walk.slices; item += gridDim.x) {
        float own[Walk::kOwn] = {};
        walk.each(args, item, [&](const Values a, const Values b, Values&) {
#pragma unroll
            for (int k = 0; k < Walk::kValues; ++k) own[k % Walk::kOwn] += widen(a.at[k]) + widen(b.at[k]);
        });
#pragma unroll
        for (int k = 0; k < Walk::kOwn; ++k) {
            for (int gap = kWarp / 2; gap >= Walk::kLanesAcross; gap /= 2) own[k] += __shfl_xor_sync(kAllLanes, own[k], gap);
            if (unit % kWarp < Walk::kLanesAcross) sums[Walk::kOwn > 1 ? unit / kWarp : 0][Walk::own() + k] = own[k];
        }
        __syncthreads();
        if (Walk::kOwn > 1) {  // every warp holds a part of every channel
            if (unit < Walk::kTile) {
                for (int warp = 1; warp < kSkWarps; ++warp) sums[0][unit] += sums[warp][unit];
            }
            __syncthreads();
        }
        const int first = item % walk.tiles * Walk::kTile, count = min(int(Walk::kTile), args.channels - first);
        if (unit < args.hidden) {
#pragma unroll 8
            for (int k = 0; k < count; ++k) share += args.reduce[unit * args.channels + first + k] * sums[0][k];
        }
        __syncthreads();
    }
    if (unit < args.hidden) args.workspace[(blockIdx.y * gridDim.x + blockIdx.x) * args.hidden + unit] = share;
}

template <typename Walk>
__device__ inline void sk_blend(const SkArgs& args, const Walk walk, const float* fused, float* gates) {
    using Values = typename Walk::Values;
    for (int item = blockIdx.x; item < walk.tiles * walk.slices; item += gridDim.x) {
        const int channel = item % walk.tiles * Walk::kTile + threadIdx.x;
        if (threadIdx.x < Walk::kTile) {
            float logit = 0.0f;
            if (channel < args.channels) {
                logit = args.gate_bias[channel];
#pragma unroll 8
                for (int unit = 0; unit < args.hidden; ++unit) logit += args.gate[channel * args.hidden + unit] * fused[unit];
            }
            gates[threadIdx.x] = 1.0f / (1.0f + expf(-logit));
        }
        __syncthreads();
        float own[Walk::kOwn];
#pragma unroll
        for (int k = 0; k < Walk::kOwn; ++k) own[k] = gates[Walk::own() + k];
        walk.each(args, item, [&](const Values a, const Values b, Values& out) {
            Values blended;
#pragma unroll
            for (int k = 0; k < Walk::kValues; ++k) {
                narrow(widen(b.at[k]) + own[k % Walk::kOwn] * (widen(a.at[k]) - widen(b.at[k])), blended.at[k]);
            }
            out = blended;
        });
        __syncthreads();
    }
}

// Calls `run` with the walk for these arguments: 16 bytes at a time, unless a linear map's planes are not aligned to that.
template <typename T, typename Run>
__device__ inline void sk_dispatch(const SkArgs& args, Run run) {
    constexpr int kPack = 16 / sizeof(T);
    using Address = unsigned long long;
    if (args.pixel_pitch) {
        run(SkWalk<T, kPack, true>(args));
    } else if (args.pixels % kPack == 0 && (Address(args.a) | Address(args.b) | Address(args.out)) % 16 == 0) {
        run(SkWalk<T, kPack, false>(args));
    } else {
        run(SkWalk<T, 1, false>(args));
    }
}

// Grid: (blocks, batch), with blocks = channels * pixels / kSkValuesPerBlock, from 1 to kSkMaxBlocks.
extern "C" __global__ void __launch_bounds__(kSkThreads, 2) edge_sk_pool(const __grid_constant__ SkArgs args) {
    __shared__ float sums[kSkWarps][kSkMaxTile];
    const auto run = [&](auto walk) { sk_pool(args, walk, sums); };
    args.half ? sk_dispatch<Half>(args, run) : sk_dispatch<float>(args, run);
}

// The same grid, after edge_sk_pool.
extern "C" __global__ void __launch_bounds__(kSkThreads, 2) edge_sk_blend(const __grid_constant__ SkArgs args) {
    __shared__ float parts[kSkThreads], fused[kSkMaxHidden], gates[kSkMaxTile];
    const int mine = threadIdx.x, teams = kSkThreads / args.hidden, size = gridDim.x * args.hidden;
    float sum = 0.0f;
    if (mine < teams * args.hidden) {
#pragma unroll 4
        for (int k = mine; k < size; k += teams * args.hidden) sum += args.workspace[blockIdx.y * size + k];
    }
    parts[mine] = sum;
    __syncthreads();
    if (mine < args.hidden) {
        for (int team = 1; team < teams; ++team) sum += parts[team * args.hidden + mine];
        const float unit = sum / float(args.pixels) + args.reduce_bias[mine];
        fused[mine] = unit < 0.0f ? 0.0f : unit;  // unlike fmaxf, this lets NaN through to be reported
    }
    __syncthreads();
    const auto run = [&](auto walk) { sk_blend(args, walk, fused, gates); };
    args.half ? sk_dispatch<Half>(args, run) : sk_dispatch<float>(args, run);
}

}  // namespace edge
