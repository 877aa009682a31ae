// A row as wide as a vocabulary, shared by a block or a cluster, which reduces it and may then
// write a function of it. The Source decides whether that costs one read or two. A kernel is
//
//     slice = from_leader(..., Row::locate(grid, inputs, output), and Row::prepare())
//     Row row(grid, slice);
//     if (the row is skipped) return row.fill(0);
//     merger.open();
//     row.start();
//     merger.offer(terms, row.reduce(terms));
//     factors = from_leader(..., a function of merger.total(terms))
//     row.write([&](const float (&logits)[INPUTS]) { return ...; });
//
// The output may be one of the inputs. A row has a power of two of blocks, and they of warps.
#pragma once

#include "common/memory.cuh"
#include "rows/moments.cuh"
#include "rows/sources.cuh"
#include "rows/vectors.cuh"

template <class T, int INPUTS, template <class, int> class Source> class long_row {
  public:
    using origin = Source<T, INPUTS>;
    static constexpr int THREADS = origin::THREADS;
    using place = row_slice<T, INPUTS>;

    DEVICE place locate(const row_grid &grid, const T *const (&inputs)[INPUTS], T *output) {
        return slice_of(grid, inputs, output, origin::before(grid, round()), origin::most(grid));
    }

    // By the leading warp, before a barrier.
    DEVICE void prepare() {
        if (leads_block())
            origin::prepare();
    }

    __device__ __forceinline__ long_row(const row_grid &grid, const place &slice)
        : slice(slice), source(grid, round()), edge(slice.edge(grid.width)) {
    }

    // Starts reading. All threads call it, before reduce() or write().
    __device__ __forceinline__ void start() {
        if (leads_block())
            source.fetch(slice);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            at_edge[i] = edge == NO_COLUMN ? T() : in_global(slice.inputs[i])[edge - slice.first];
    }

    // This thread's share of the row's moments, leaving out one column if asked to.
    template <class Terms>
    __device__ __forceinline__ moments<Terms> reduce(const Terms &terms,
                                                     int left_out = NO_COLUMN) const {
        moments<Terms> m = no_moments<Terms>();
        if (slice.is_shifted())
            reduce_vectors<SHIFTED>(terms, m, left_out);
        else if (origin::REREADS && !slice.output)
            reduce_vectors<ONLY_ONCE>(terms, m, left_out);
        else
            reduce_vectors<ALIGNED>(terms, m, left_out);
        if (edge != NO_COLUMN && edge != left_out) {
            float logits[INPUTS];
            unpack_edge(logits);
            raise_tops(terms, m, logits);
            add_columns<1>(terms, m, [&](int, int input) { return logits[input]; });
        }
        return m;
    }

    // Stores value(logits) in each of this thread's columns.
    template <class Value> __device__ __forceinline__ void write(Value value) const {
        if (slice.is_shifted())
            write_vectors<SHIFTED>(value);
        else
            write_vectors<ALIGNED>(value);
        if (edge != NO_COLUMN) {
            float logits[INPUTS];
            unpack_edge(logits);
            store(edge, value(logits));
        }
    }

    // The same for a constant. It reads nothing, and does nothing without an output.
    __device__ __forceinline__ void fill(float value) const {
        if (!slice.output)
            return;
        floats<T> values;
#pragma unroll
        for (float &element : values.at)
            element = value;
#pragma unroll 1
        for (int first = first_vector(); first < slice.count; first += step())
#pragma unroll
            for (int v = first; v < first + 32 * BATCH; v += 32)
                if (v < slice.count)
                    store_vec(in_global(slice.output) + v * N, pack<T>(values));
        if (edge != NO_COLUMN)
            store(edge, value);
    }

    // Whether write() leaves `column` to this thread, which may then store() over it.
    __device__ __forceinline__ bool owns(int column) const {
        const u32 v = u32(column - slice.first) / N;
        return v < slice.count ? (v & (step() - 1) & ~(32 * BATCH - 32)) == first_vector()
                               : column != NO_COLUMN && column == edge;
    }

    __device__ __forceinline__ void store(int column, float value) const {
        in_global(slice.output)[column - slice.first] = from_float<T>(value);
    }

    // A logit of the first input, from global memory.
    __device__ __forceinline__ T logit_at(int column) const {
        return in_global(slice.inputs[0])[column - slice.first];
    }

  private:
    // In a round each warp takes 32 * BATCH vectors in a run, and each thread every 32nd of those.
    static constexpr int BATCH = 4 / INPUTS;
    static constexpr int N = per_vec<T>;
    enum reading {
        ALIGNED,
        SHIFTED,
        ONLY_ONCE
    };
    using batch = vec16[INPUTS][BATCH];

    place slice;
    origin source;
    int edge;
    T at_edge[INPUTS];

    DEVICE int round() {
        return BATCH * blockDim.x;
    }

    DEVICE int step() {
        return origin::step(round());
    }

    DEVICE int first_vector() {
        return threadIdx.x / 32 * (32 * BATCH) + threadIdx.x % 32;
    }

    __device__ __forceinline__ void unpack_edge(float (&logits)[INPUTS]) const {
#pragma unroll
        for (int i = 0; i < INPUTS; i++)
            logits[i] = to_float(at_edge[i]);
    }

    // The batch that starts at vector `first`; -inf past the slice's end.
    template <reading HOW> __device__ __forceinline__ void load(batch &vecs, int first) const {
        // Whole words can be read from L1 where they lie, which takes half the registers of pairs.
        constexpr bool BY_WORDS = HOW == SHIFTED && origin::REREADS && sizeof(T) == 4;
        constexpr bool BY_PAIRS = HOW == SHIFTED && !BY_WORDS;
        batch next;
#pragma unroll
        for (int i = 0; i < INPUTS; i++) {
            const vec16 *from = source.vectors(slice, i) + first;
            const int ahead = INPUTS == 1 || slice.shift(i) != 0;
#pragma unroll
            for (int b = 0; b < BATCH; b++) {
                vecs[i][b] = next[i][b] = minus_inf_vec<T>();
                if (first + 32 * b >= slice.count)
                    continue;
                if (BY_WORDS)
                    vecs[i][b] = load_part(in_global(slice.inputs[i]) + (first + 32 * b) * N, N);
                else if (HOW == ONLY_ONCE)
                    vecs[i][b] = load_vec_once(from + 32 * b);
                else
                    vecs[i][b] = load_vec(from + 32 * b);
                if (BY_PAIRS)
                    next[i][b] = load_vec(from + 32 * b + ahead);
            }
        }
#pragma unroll
        for (int i = 0; BY_PAIRS && i < INPUTS; i++)
            shift_vectors<T>(vecs[i], next[i], slice.shift(i));
    }

    template <reading HOW, class Terms>
    __device__ __forceinline__ void reduce_vectors(const Terms &terms, moments<Terms> &m,
                                                   int left_out) const {
        // A warp leaves the loop whole. After a spin-wait, lanes that left apart would not join
        // again, and every shuffle of the merge would take a slow path.
        const int end = slice.count + threadIdx.x % 32;
#pragma unroll 1
        for (int v = first_vector(); v < end; v += step()) {
            batch vecs;
            source.await(v);
            load<HOW>(vecs, v);
            const u32 ahead = left_out - slice.first - v * N;
            if (left_out != NO_COLUMN && ahead < 32 * BATCH * N)
#pragma unroll
                for (int b = 0; b < BATCH; b++)
                    erase<T>(vecs[0][b], ahead - 32 * b * N);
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

    template <reading HOW, class Value>
    __device__ __forceinline__ void write_vectors(Value value) const {
#pragma unroll 1
        for (int v = first_vector(); v < slice.count; v += step()) {
            batch vecs;
            load<HOW>(vecs, v);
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
                if (b == 0 || v + 32 * b < slice.count)
                    store_vec(in_global(slice.output) + v * N + 32 * b * N, pack<T>(values));
            }
        }
    }
};
