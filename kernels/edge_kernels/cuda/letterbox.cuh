// BGR or NV12 frames of any size to the network's (batch, height, width, 3) uint8 input.
#pragma once
#include "common.cuh"

namespace edge {

constexpr int kLetterboxThreads = 256;
constexpr int kPixelsPerThread = 4;  // three whole words
constexpr int kPad = 128;

struct LetterboxArgs {
    const Frame* frames;
    unsigned char* canvas;
    int width, height;  // the width is a multiple of kPixelsPerThread
};

struct Tap {
    int index;
    float next;  // the weight of index + 1, which is zero at the edges
};

// Half-pixel centres, as in OpenCV. Integers keep the position exact on very wide frames.
__device__ inline Tap tap(int position, int source, int inner) {
    const unsigned scaled = max((2 * position + 1) * source - inner, 0), unit = 2 * inner;
    const int index = scaled / unit;
    return {index, index + 1 < source ? float(scaled % unit) / float(unit) : 0.0f};
}

__device__ inline float clamped_level(int fixed) { return float(min(max((fixed + (1 << 19)) >> 20, 0), 255)); }

__device__ inline void add_pixel(const Frame& frame, int x, int y, float weight, float (&sum)[3]) {
    if (weight == 0.0f) return;  // it may lie outside the frame
    const unsigned char* row = frame.pixels + (long long)y * frame.pitch;
    if (!frame.nv12) {
        for (int channel = 0; channel < 3; ++channel) sum[channel] += weight * row[3 * x + channel];
        return;
    }
    // Limited-range BT.601, with its coefficients times 2^20.
    const unsigned char* chroma = frame.pixels + (long long)(frame.rows + y / 2) * frame.pitch + (x & ~1);
    const int luma = max(row[x] - 16, 0) * 1220542, u = chroma[0] - 128, v = chroma[1] - 128;
    sum[0] += weight * clamped_level(luma + 2116026 * u);
    sum[1] += weight * clamped_level(luma - 409993 * u - 852492 * v);
    sum[2] += weight * clamped_level(luma + 1673527 * v);
}

// Grid: (pixels / kPixelsPerThread / kLetterboxThreads, batch).
extern "C" __global__ void __launch_bounds__(kLetterboxThreads) edge_letterbox(const LetterboxArgs args) {
    const int first = (blockIdx.x * kLetterboxThreads + threadIdx.x) * kPixelsPerThread;
    if (first >= args.width * args.height) return;
    const Frame frame = args.frames[blockIdx.y];
    const int y = first / args.width - frame.top, left = first % args.width - frame.left;
    const bool row_inside = y >= 0 && y < frame.inner_height;
    const Tap down = row_inside ? tap(y, frame.rows, frame.inner_height) : Tap{};

    unsigned words[3] = {};
#pragma unroll
    for (int pixel = 0; pixel < kPixelsPerThread; ++pixel) {
        const int x = left + pixel;
        float sum[3] = {kPad, kPad, kPad};
        if (row_inside && x >= 0 && x < frame.inner_width) {
            const Tap across = tap(x, frame.width, frame.inner_width);
            sum[0] = sum[1] = sum[2] = 0.5f;  // rounds
            add_pixel(frame, across.index, down.index, (1 - across.next) * (1 - down.next), sum);
            add_pixel(frame, across.index + 1, down.index, across.next * (1 - down.next), sum);
            add_pixel(frame, across.index, down.index + 1, (1 - across.next) * down.next, sum);
            add_pixel(frame, across.index + 1, down.index + 1, across.next * down.next, sum);
        }
#pragma unroll
        for (int channel = 0; channel < 3; ++channel) {
            const int byte = 3 * pixel + channel;
            words[byte / 4] |= unsigned(sum[channel]) << (8 * (byte % 4));
        }
    }
    unsigned* out = reinterpret_cast<unsigned*>(args.canvas + ((long long)blockIdx.y * args.width * args.height + first) * 3);
    for (int word = 0; word < 3; ++word) out[word] = words[word];
}

}  // namespace edge
