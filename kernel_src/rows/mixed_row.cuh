// Two rows of different dtypes, with long_row's methods. Their vectors would not line up, so it
// reads one element at a time, from global memory in each pass.
#pragma once

#include "rows/moments.cuh"

template <class T, class U> class mixed_row {
  public:
    static constexpr int THREADS = 1024;

    struct place {
        const T *first;
        const U *second;
        T *output; // may be null
    };

    DEVICE void prepare() {
    }

    __device__ __forceinline__ mixed_row(const row_grid &grid, const place &rows)
        : first(rows.first), second(rows.second), output(rows.output), width(grid.width) {
    }

    __device__ __forceinline__ void start() const {
    }

    template <class Terms>
    __device__ __forceinline__ moments<Terms> reduce(const Terms &terms) const {
        moments<Terms> m = no_moments<Terms>();
#pragma unroll 1
        for (int column = own_column(); column < width; column += BATCH * stride()) {
            float logits[BATCH][2];
            load(logits, column);
            float largest[2] = {logits[0][0], logits[0][1]};
#pragma unroll
            for (int i = 2; i < 2 * BATCH; i++)
                largest[i % 2] = fmaxf(largest[i % 2], logits[i / 2][i % 2]);
            raise_tops(terms, m, largest);
            add_columns<BATCH>(terms, m, [&](int b, int input) { return logits[b][input]; });
        }
        return m;
    }

    template <class Value> __device__ __forceinline__ void write(Value value) const {
#pragma unroll 1
        for (int column = own_column(); column < width; column += BATCH * stride()) {
            float logits[BATCH][2];
            load(logits, column);
#pragma unroll
            for (int b = 0; b < BATCH; b++)
                if (column + b * stride() < width)
                    output[column + b * stride()] = from_float<T>(value(logits[b]));
        }
    }

    __device__ __forceinline__ void fill(float value) const {
#pragma unroll 1
        for (int column = own_column(); output && column < width; column += stride())
            output[column] = from_float<T>(value);
    }

  private:
    static constexpr int BATCH = 8;

    const T *first;
    const U *second;
    T *output;
    int width;

    DEVICE int own_column() {
        return blockIdx.x * blockDim.x + threadIdx.x;
    }

    DEVICE int stride() {
        return gridDim.x * blockDim.x;
    }

    // All the loads come before any conversion, so that they are in flight together.
    __device__ __forceinline__ void load(float (&logits)[BATCH][2], int column) const {
        T firsts[BATCH];
        U seconds[BATCH];
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            const int at = min(column + b * stride(), width - 1);
            firsts[b] = first[at];
            seconds[b] = second[at];
        }
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            const bool inside = column + b * stride() < width;
            logits[b][0] = inside ? to_float(firsts[b]) : -F32_INF;
            logits[b][1] = inside ? to_float(seconds[b]) : -F32_INF;
        }
    }
};
