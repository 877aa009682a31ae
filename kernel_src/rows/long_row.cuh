// A row as wide as a vocabulary, shared by a block or a cluster, which reduces it and may then
// write a function of it. The Source decides whether that costs one read or two. A kernel is
//
//     long_row<T, INPUTS, Source> row(grid, inputs, output);
//     if (the row is skipped) return row.fill(0);
//     merger.open();
//     row.start();
//     const auto total = merger.merge(terms, row.reduce(terms));
//     row.write([&](const float (&logits)[INPUTS]) { return ...; });
//
// The output may be one of the inputs. Blocks have a power of two of threads, at least 32.
#pragma once

#include "rows/moments.cuh"
#include "rows/slice.cuh"
#include "rows/sources.cuh"
#include "rows/vectors.cuh"

template <class T, int INPUTS, template <int> class Source> class long_row {
  public:
    static constexpr int THREADS = Source<INPUTS>::THREADS;

    // The output may be null if nothing will be written.
    __device__ __forceinline__ long_row(const row_grid &grid, const T *const (&rows)[INPUTS],
                                        T *output)
        : grid(grid), output(output), slice(slice_of(grid, rows, output)) {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            inputs[i] = rows[i];
    }

    // Starts reading. All threads call it, before reduce() or write().
    __device__ __forceinline__ void start() {
        const vec16 *from[INPUTS];
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            from[i] = reinterpret_cast<const vec16 *>(
                reinterpret_cast<const char *>(inputs[i] + slice.first) - slice.shift[i]);
        source.start(grid, from, slice.shift, slice.count, BATCH * blockDim.x);
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            edge[i] = slice.edge == NO_COLUMN ? from_float<T>(-F32_INF) : inputs[i][slice.edge];
    }

    // This thread's share of the row's moments, leaving out one column if asked to.
    template <class Terms>
    __device__ __forceinline__ moments<Terms> reduce(const Terms &terms,
                                                     int left_out = NO_COLUMN) const {
        moments<Terms> m = no_moments<Terms>();
        if (slice.shifted)
            reduce_vectors<true>(terms, m, left_out);
        else
            reduce_vectors<false>(terms, m, left_out);
        if (slice.edge != NO_COLUMN && slice.edge != left_out) {
            float logits[INPUTS];
            read_edge(logits);
            raise_tops(terms, m, logits);
            add_columns<1>(terms, m, [&](int, int input) { return logits[input]; });
        }
        return m;
    }

    // Stores value(logits) in each of this thread's columns. On chip it must follow reduce().
    template <class Value> __device__ __forceinline__ void write(Value value) const {
        if (slice.shifted)
            write_vectors<true>(value);
        else
            write_vectors<false>(value);
        if (slice.edge != NO_COLUMN) {
            float logits[INPUTS];
            read_edge(logits);
            output[slice.edge] = from_float<T>(value(logits));
        }
    }

    // The same for a constant. It reads nothing, and does nothing without an output.
    __device__ __forceinline__ void fill(float value) const {
        if (!output)
            return;
        floats<T> values;
#pragma unroll
        for (float &element : values.at)
            element = value;
#pragma unroll 1
        for (int v = threadIdx.x; v < slice.count; v += blockDim.x)
            store_vec(output + slice.first + v * N, pack<T>(values));
        if (slice.edge != NO_COLUMN)
            output[slice.edge] = from_float<T>(value);
    }

    // Whether this thread is the one that writes `column`, and so may write it again afterwards.
    __device__ __forceinline__ bool owns(int column) const {
        const u32 v = u32(column - slice.first) / N;
        return v < slice.count ? (v & (blockDim.x - 1)) == threadIdx.x
                               : column != NO_COLUMN && column == slice.edge;
    }

  private:
    static constexpr int N = per_vec<T>;
    static constexpr int BATCH = 4 / INPUTS; // vectors of each input that a thread loads at once
    using batch = vec16[INPUTS][BATCH];

    const row_grid &grid;
    const T *inputs[INPUTS];
    T *output;
    row_slice<INPUTS> slice;
    Source<INPUTS> source;
    T edge[INPUTS];

    __device__ __forceinline__ void read_edge(float (&logits)[INPUTS]) const {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            logits[i] = to_float(edge[i]);
    }

    // Vector `first` and those at steps of a block after it; -inf past the slice's end.
    template <bool SHIFTED> __device__ __forceinline__ void load(batch &vecs, int first) const {
        batch next;
#pragma unroll
        for (int b = 0; b < BATCH; b++) {
            const int v = first + b * blockDim.x;
#pragma unroll
            for (int i = 0; i < INPUTS; i++) {
                vecs[i][b] = next[i][b] = minus_inf_vec<T>();
                if (b == 0 || v < slice.count)
                    vecs[i][b] = source.template load<SHIFTED>(i, v);
                if (SHIFTED && v < slice.count && (INPUTS == 1 || slice.shift[i] != 0))
                    next[i][b] = source.template load<SHIFTED>(i, v + 1);
            }
        }
#pragma unroll
        for (int b = 0; SHIFTED && b < BATCH; b++)
#pragma unroll
            for (int i = 0; i < INPUTS; i++)
                vecs[i][b] = shifted<T>(vecs[i][b], next[i][b], slice.shift[i]);
    }

    template <bool SHIFTED, class Terms>
    __device__ __forceinline__ void reduce_vectors(const Terms &terms, moments<Terms> &m,
                                                   int left_out) const {
#pragma unroll 1
        for (int v = threadIdx.x; v < slice.count; v += BATCH * blockDim.x) {
            batch vecs;
            source.await(v);
            load<SHIFTED>(vecs, v);
            const u32 ahead = left_out - slice.first - v * N;
            if (left_out != NO_COLUMN && ahead < BATCH * N * blockDim.x)
                leave_out(vecs, ahead);
            float largest[INPUTS];
#pragma unroll
            for (int i = 0; i < INPUTS; i++)
                largest[i] = largest_of<T>(vecs[i]);
            raise_tops(terms, m, largest);
            add_columns<BATCH * N>(terms, m, [&](int column, int input) {
                return unpack<T>(vecs[input][column / N]).at[column % N];
            });
        }
    }

    // Erases the column that lies `ahead` of the batch's first, if the batch has it.
    DEVICE void leave_out(batch &vecs, u32 ahead) {
#pragma unroll
        for (int b = 0; b < BATCH; b++)
#pragma unroll
            for (int i = 0; i < INPUTS; i++)
                erase<T>(vecs[i][b], ahead - b * N * blockDim.x);
    }

    // It goes backwards: what a streamed row read last is the likeliest to be in L2 still.
    template <bool SHIFTED, class Value>
    __device__ __forceinline__ void write_vectors(Value value) const {
        const int step = BATCH * blockDim.x;
#pragma unroll 1
        for (int v = threadIdx.x + ((slice.count - 1 - int(threadIdx.x)) & -step); v >= 0;
             v -= step) {
            batch vecs;
            load<SHIFTED>(vecs, v);
#pragma unroll
            for (int b = 0; b < BATCH; b++) {
                floats<T> values;
#pragma unroll
                for (int e = 0; e < N; e++) {
                    float logits[INPUTS];
#pragma unroll
                    for (int i = 0; i < INPUTS; i++)
                        logits[i] = unpack<T>(vecs[i][b]).at[e];
                    values.at[e] = value(logits);
                }
                const int at = v + b * blockDim.x;
                if (b == 0 || at < slice.count)
                    store_vec(output + slice.first + at * N, pack<T>(values));
            }
        }
    }
};
