// Exact greedy NMS across classes, for any number of candidates, in one block for each image.
//
// Candidates are ordered by a key of (score, then lower index), so the result does not depend on which thread is first.
// They are taken in rounds, best first, each of at most one candidate for each thread; one round is the usual case.
#pragma once
#include "decode.cuh"

namespace edge {

constexpr int kNmsThreads = 512;
constexpr int kBins = 256;

using Key = unsigned long long;

__device__ inline Key key_of(float score, int slot) { return Key(__float_as_uint(score)) << 32 | ~unsigned(slot); }

// Rounded as NumPy rounds, with no fused multiply-add, so that both agree at the threshold.
__device__ inline float area(float width, float height) { return __fmul_rn(width, height); }

__device__ inline bool overlaps(const Box a, const Box b, float iou) {
    const float shared = area(fmaxf(fminf(a.at[2], b.at[2]) - fmaxf(a.at[0], b.at[0]), 0.0f),
                              fmaxf(fminf(a.at[3], b.at[3]) - fmaxf(a.at[1], b.at[1]), 0.0f));
    return shared > iou * (area(a.at[2] - a.at[0], a.at[3] - a.at[1]) + area(b.at[2] - b.at[0], b.at[3] - b.at[1]) - shared);
}

struct NmsMemory {
    Box sorted_boxes[kNmsThreads], kept_boxes[kMaxDetections];
    Key keys[kNmsThreads], sorted_keys[kNmsThreads], kept_keys[kMaxDetections];
    int histogram[kBins], kept_after[kNmsThreads / kWarp];
    int gathered, cut, faulty;
};

// Calls `visit` with this thread's share of the keys in [floor, ceiling).
template <typename Visit>
__device__ inline void scan(NmsMemory& memory, const float* scores, int slots, Key floor, Key ceiling, Visit visit) {
#pragma unroll 4
    for (int first = 4 * threadIdx.x; first < slots; first += 4 * kNmsThreads) {
        const Pack<float, 4> pack = *reinterpret_cast<const Pack<float, 4>*>(scores + first);
#pragma unroll
        for (int lane = 0; lane < 4; ++lane) {
            const Key key = key_of(pack.at[lane], first + lane);  // a negative score's is above every ceiling
            if (key >= floor && key < ceiling) visit(key);
            if (pack.at[lane] == kFaulty) atomicMax(&memory.faulty, 1);
        }
    }
}

// Counts the keys in [floor, ceiling), and puts them in `memory.keys` if they all fit.
__device__ inline int gather(NmsMemory& memory, const float* scores, int slots, Key floor, Key ceiling) {
    __syncthreads();
    if (threadIdx.x == 0) memory.gathered = 0;
    __syncthreads();
    scan(memory, scores, slots, floor, ceiling, [&](Key key) {
        const int position = atomicAdd(&memory.gathered, 1);
        if (position < kNmsThreads) memory.keys[position] = key;
    });
    __syncthreads();
    return memory.gathered;
}

// Given too many keys in [floor, ceiling), finds a higher floor with at least one and at most a round's worth above it.
__device__ inline Key raise_floor(NmsMemory& memory, const float* scores, int slots, Key floor, Key ceiling) {
    const int bin = threadIdx.x;
    while (true) {
        int shift = 0;
        while ((ceiling - 1 - floor) >> shift >= kBins) ++shift;
        __syncthreads();
        if (bin < kBins) memory.histogram[bin] = 0;
        __syncthreads();
        scan(memory, scores, slots, floor, ceiling, [&](Key key) { atomicAdd(&memory.histogram[(key - floor) >> shift], 1); });
        __syncthreads();
        if (bin < kBins) {
            int above = 0;
            for (int higher = bin + 1; higher < kBins; ++higher) above += memory.histogram[higher];
            // Exactly one bin is the first that does not fit. Its sign says whether anything lies above it.
            if (above <= kNmsThreads && above + memory.histogram[bin] > kNmsThreads) memory.cut = above ? bin : ~bin;
        }
        __syncthreads();
        if (memory.cut >= 0) return floor + (Key(memory.cut + 1) << shift);
        floor += Key(~memory.cut) << shift;
        ceiling = min(ceiling, floor + (Key(1) << shift));
    }
}

// Sorts a round's `count` keys, and adds the survivors to the `kept` so far. Returns the new total.
__device__ inline int suppress(NmsMemory& memory, const Box* boxes, int count, int kept, float iou) {
    const int mine = threadIdx.x, lane = mine % kWarp;
    if (mine < count) {
        const Key key = memory.keys[mine];
        const Box box = boxes[~unsigned(key)];
        int rank = 0;
        for (int other = 0; other < count; ++other) rank += memory.keys[other] > key;
        memory.sorted_keys[rank] = key;
        memory.sorted_boxes[rank] = box;
    }
    __syncthreads();

    bool alive = mine < count;
    const Box box = alive ? memory.sorted_boxes[mine] : Box{};
    unsigned rivals = 0;  // the better lanes of this warp that overlap this one
    for (int other = 0; alive && other < lane; ++other) {
        rivals |= unsigned(overlaps(memory.sorted_boxes[mine - lane + other], box, iou)) << other;
    }
    // Warps settle in turn; meanwhile the later ones check what has been kept since they last looked.
    for (int turn = 0, checked = 0; turn * kWarp < count && kept < kMaxDetections; ++turn) {
        if (alive && mine / kWarp >= turn) {
            for (; checked < kept; ++checked) alive &= !overlaps(memory.kept_boxes[checked], box, iou);
        }
        if (mine / kWarp == turn) {
            // A lane depends only on better lanes, so each pass settles at least one more, and most settle at once.
            unsigned survivors = 0, before;
            do {
                before = survivors;
                survivors = __ballot_sync(kAllLanes, alive && !(rivals & before));
            } while (survivors != before);
            const int position = kept + __popc(survivors & ((1u << lane) - 1));
            if ((survivors >> lane & 1) && position < kMaxDetections) {
                memory.kept_boxes[position] = box;
                memory.kept_keys[position] = memory.sorted_keys[mine];
            }
            if (lane == 0) memory.kept_after[turn] = min(kept + __popc(survivors), kMaxDetections);
        }
        __syncthreads();
        kept = memory.kept_after[turn];
    }
    return kept;
}

__device__ inline float to_frame(float position, int corner, int inner, int side) {
    return fminf(fmaxf((position - float(corner)) * (float(side) / float(inner)), 0.0f), float(side));
}

// Grid: (1, batch), after edge_decode.
extern "C" __global__ void __launch_bounds__(kNmsThreads) edge_nms(const __grid_constant__ DetectArgs args) {
    static_assert(kNmsThreads >= kMaxDetections && kNmsThreads >= kBins, "one thread for each row and each bin");
    __shared__ NmsMemory memory;
    const int image = blockIdx.y, mine = threadIdx.x;
    const Candidates candidates(args.workspace, args.slots, image);
    if (mine == 0) memory.faulty = 0;

    const Key lowest = key_of(fabsf(fmaxf(args.thresholds[0], 0.0f)), -1);
    int kept = 0;
    for (Key ceiling = key_of(1.0f, 0) + 1; ceiling != lowest && kept < kMaxDetections;) {
        Key floor = lowest;
        int count = gather(memory, candidates.scores, args.slots, floor, ceiling);
        if (count > kNmsThreads) {
            floor = raise_floor(memory, candidates.scores, args.slots, floor, ceiling);
            count = gather(memory, candidates.scores, args.slots, floor, ceiling);
        }
        kept = suppress(memory, candidates.boxes, count, kept, args.thresholds[1]);
        ceiling = floor;
    }

    if (mine == 0) args.count[image] = memory.faulty ? -1 : kept;
    if (mine >= kMaxDetections) return;
    float row[6] = {};
    if (mine < kept && !memory.faulty) {
        const Key key = memory.kept_keys[mine];
        for (int side = 0; side < 4; ++side) row[side] = memory.kept_boxes[mine].at[side];
        if (args.frames) {
            const Frame frame = args.frames[image];
            for (int side = 0; side < 4; side += 2) {
                row[side] = to_frame(row[side], frame.left, frame.inner_width, frame.width);
                row[side + 1] = to_frame(row[side + 1], frame.top, frame.inner_height, frame.height);
            }
        }
        row[4] = __uint_as_float(unsigned(key >> 32));
        row[5] = float(candidates.classes[~unsigned(key)]);
    }
    for (int column = 0; column < 6; ++column) args.detections[(image * kMaxDetections + mine) * 6 + column] = row[column];
}

}  // namespace edge
