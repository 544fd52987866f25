// Raw head maps to one score, box and class for each candidate. head.py defines the codings.
#pragma once
#include "common.cuh"

namespace edge {

constexpr int kDecodeThreads = 256;
constexpr int kMaxLevels = 4, kMaxAnchors = 4, kMaxDetections = 300;
constexpr int kCandidateBytes = 24;  // of workspace: a box, a score and a class
constexpr float kMaxExponent = 8.0f;
constexpr float kBelowThreshold = -1.0f, kFaulty = -2.0f;  // in place of a score

enum Coding { kFree, kYolov3, kYolov5 };

using Box = Pack<float, 4>;

struct Level {
    const void* map;  // (batch, anchors * (5 + classes), rows, columns)
    int rows, columns, stride;
    float priors[kMaxAnchors][2];
};

struct DetectArgs {
    Level levels[kMaxLevels];  // unused ones have no rows
    int anchors, classes, coding, half;
    int slots;                // for each image: the candidates, rounded up to a multiple of kDecodeThreads
    const float* thresholds;  // score, IoU
    const Frame* frames;      // null leaves boxes in network pixels
    unsigned char* workspace;  // batch * slots * kCandidateBytes
    int* count;                // (batch): -1 if a raw value is NaN or infinite
    float* detections;         // (batch, kMaxDetections, 6): x1, y1, x2, y2, score, class; zero past `count`
};

// One image's part of the workspace.
struct Candidates {
    Box* boxes;
    float* scores;
    int* classes;

    __device__ Candidates(unsigned char* workspace, int slots, int image)
        : boxes(reinterpret_cast<Box*>(workspace + (long long)image * slots * kCandidateBytes)),
          scores(reinterpret_cast<float*>(boxes + slots)),
          classes(reinterpret_cast<int*>(scores + slots)) {}
};

// Returns the candidate's score, and fills `box` and `label` if that is above the threshold.
template <typename T>
__device__ inline float decode(const DetectArgs& args, const Level& level, int index, Box& box, int& label) {
    const int cells = level.rows * level.columns, anchor = index / cells, cell = index % cells;
    const T* raw = static_cast<const T*>(level.map) + (long long)(blockIdx.y * args.anchors + anchor) * (5 + args.classes) * cells + cell;
    float head[5], best = widen(raw[5 * cells]);
    bool finite = true;
#pragma unroll
    for (int channel = 0; channel < 5; ++channel) {
        head[channel] = widen(raw[channel * cells]);
        finite &= isfinite(head[channel]);
    }
    label = 0;
    for (int k = 0; k < args.classes; ++k) {
        const float logit = widen(raw[(5 + k) * cells]);
        finite &= isfinite(logit);
        if (logit > best) best = logit, label = k;
    }
    if (!finite) return kFaulty;

    float score = sigmoid(head[4]);
    if (!(score > args.thresholds[0])) return kBelowThreshold;
    if (args.coding == kFree) {
        float total = 0.0f;
        for (int k = 0; k < args.classes; ++k) total += expf(widen(raw[(5 + k) * cells]) - best);
        score *= 1.0f / total;
    } else {
        score *= sigmoid(best);
    }
    if (!(score > args.thresholds[0])) return kBelowThreshold;

#pragma unroll
    for (int axis = 0; axis < 2; ++axis) {
        const float shift = head[axis], size = head[2 + axis], bounded = 2 * sigmoid(size);
        const float offset = args.coding == kFree ? shift + 0.5f : args.coding == kYolov3 ? sigmoid(shift) : 2 * sigmoid(shift) - 0.5f;
        const float growth = args.coding == kYolov5 ? bounded * bounded : expf(fminf(size, kMaxExponent));
        const float centre = (float(axis ? cell / level.columns : cell % level.columns) + offset) * float(level.stride);
        const float half = growth * level.priors[anchor][axis] / 2;
        box.at[axis] = centre - half;
        box.at[2 + axis] = centre + half;
    }
    return score;
}

// Grid: (slots / kDecodeThreads, batch). Every slot is written, so the workspace needs no clearing.
extern "C" __global__ void __launch_bounds__(kDecodeThreads) edge_decode(const __grid_constant__ DetectArgs args) {
    const int slot = blockIdx.x * kDecodeThreads + threadIdx.x;
    const Candidates out(args.workspace, args.slots, blockIdx.y);
    float score = kBelowThreshold;
    Box box{};
    int label = 0, index = slot, depth = 0;
    for (; depth < kMaxLevels; ++depth) {
        const int size = args.anchors * args.levels[depth].rows * args.levels[depth].columns;
        if (index < size) break;
        index -= size;
    }
    if (depth < kMaxLevels) {
        const Level& level = args.levels[depth];
        score = args.half ? decode<Half>(args, level, index, box, label) : decode<float>(args, level, index, box, label);
    }
    out.scores[slot] = score;
    if (score >= 0.0f) out.boxes[slot] = box, out.classes[slot] = label;
}

}  // namespace edge
