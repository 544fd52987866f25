// Runs CUDA kernels' own source on the CPU: each thread of a block is a fiber, and barriers switch between them.
// Fibers run in a new order after every barrier, so a missing one shows up as a wrong result.
#pragma once
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <vector>

#undef __device__
#undef __global__
#undef __shared__
#undef __grid_constant__
#undef __launch_bounds__
#define __device__
#define __global__
#define __shared__ static
#define __grid_constant__
#define __launch_bounds__(...)

struct HostIndex {
    unsigned x, y;
};
inline HostIndex threadIdx, blockIdx, gridDim;

namespace host {

constexpr unsigned kStack = 32 << 10, kMostThreads = 1024;
enum State { kReady, kAtBarrier, kAtWarpCall, kDone };

struct Fiber {
    ucontext_t context;
    State state;
    unsigned offered, received[32];
};

inline ucontext_t scheduler;
inline Fiber fibers[kMostThreads];
inline const std::function<void()>* body;

inline void pause(State state) {
    fibers[threadIdx.x].state = state;
    swapcontext(&fibers[threadIdx.x].context, &scheduler);
}

// Every lane's value. The kernels make warp calls only with all 32 lanes.
inline const unsigned* exchange(unsigned value) {
    fibers[threadIdx.x].offered = value;
    pause(kAtWarpCall);
    return fibers[threadIdx.x].received;
}

inline void run_block(unsigned threads) {
    static std::vector<char> stacks(kMostThreads * kStack);
    static std::mt19937 random(1);
    static unsigned started = 0;
    for (; started < threads; ++started) {
        ucontext_t& context = fibers[started].context;
        getcontext(&context);
        context.uc_stack = {&stacks[started * kStack], 0, kStack};
        makecontext(&context, [] { while (true) (*body)(), pause(kDone); }, 0);
        context.uc_stack = {};  // or ASan would wipe what it knows of this stack at every switch
    }
    std::vector<unsigned> order(threads);
    std::iota(order.begin(), order.end(), 0);
    const auto all = [](unsigned first, unsigned count, State state) {
        return std::all_of(fibers + first, fibers + first + count, [&](const Fiber& fiber) { return fiber.state == state; });
    };
    for (unsigned thread : order) fibers[thread].state = kReady;
    while (!all(0, threads, kDone)) {
        std::shuffle(order.begin(), order.end(), random);
        bool moved = false;
        for (unsigned thread : order) {
            if (fibers[thread].state != kReady) continue;
            threadIdx.x = thread, moved = true;
            swapcontext(&scheduler, &fibers[thread].context);
        }
        if (!moved) std::fputs("deadlock: threads wait at different barriers\n", stderr), std::abort();
        for (unsigned first = 0; first < threads; first += 32) {
            if (!all(first, 32, kAtWarpCall)) continue;
            for (unsigned lane = 0; lane < 32; ++lane) {
                for (unsigned other = 0; other < 32; ++other) fibers[first + lane].received[other] = fibers[first + other].offered;
                fibers[first + lane].state = kReady;
            }
        }
        if (all(0, threads, kAtBarrier)) {
            for (unsigned thread : order) fibers[thread].state = kReady;
        }
    }
}

// A kernel that never waits needs no fibers.
inline void run_grid(unsigned blocks, unsigned batch, unsigned threads, bool waits, const std::function<void()>& kernel) {
    body = &kernel, gridDim = {blocks, batch};
    for (blockIdx.y = 0; blockIdx.y < batch; ++blockIdx.y) {
        for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
            if (waits) run_block(threads);
            else for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x) kernel();
        }
    }
}

template <typename To, typename From>
To bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

}  // namespace host

using std::isfinite, std::max, std::min;

inline void __syncthreads() { host::pause(host::kAtBarrier); }
inline unsigned __float_as_uint(float value) { return host::bits<unsigned>(value); }
inline float __uint_as_float(unsigned value) { return host::bits<float>(value); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline int __popc(unsigned value) { return __builtin_popcount(value); }
inline int atomicAdd(int* total, int value) { return (*total += value) - value; }
inline void atomicMax(int* most, int value) { *most = max(*most, value); }

inline float __shfl_xor_sync(unsigned, float value, int gap) {
    const unsigned* lanes = host::exchange(__float_as_uint(value));
    return __uint_as_float(lanes[threadIdx.x % 32 ^ gap]);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    const unsigned* lanes = host::exchange(vote);
    unsigned mask = 0;
    for (unsigned lane = 0; lane < 32; ++lane) mask |= lanes[lane] << lane;
    return mask;
}

#include "common.cuh"

inline float edge::widen(Half value) { return float(host::bits<_Float16>(value)); }
inline void edge::narrow(float wide, Half& value) { value = host::bits<Half>(_Float16(wide)); }
