// Selects the `k` least keys of each line. A thread holds ITEMS elements.
#include "sort/keys.cuh"

// An element with its position, which breaks ties. No two are equal.
struct alignas(8) Entry {
    u32 position;
    Key key;

    static DEVICE Entry worst() { return {~0u, (Key)~0ull}; }

    DEVICE bool operator<(const Entry& other) const {
        if constexpr (sizeof(Key) == 4) return ((u64)key << 32 | position) < ((u64)other.key << 32 | other.position);
        else return key < other.key || (key == other.key && position < other.position);
    }
};

struct Better {
    DEVICE Entry operator()(Entry a, Entry b) const { return a < b ? a : b; }
};

struct Worse {
    DEVICE Entry operator()(Entry a, Entry b) const { return a < b ? b : a; }
};

// The elements at `first`, `first + Step` and so on. Those past the end come after all the others.
template <int Step> struct Held {
    Key keys[ITEMS];
    u32 first;

    DEVICE Held(const Element* line, u64 stride, u32 first, u32 len) : first(first) {
        const auto read = [&](int count) {
#pragma unroll
            for (int i = 0; i < ITEMS; i++) keys[i] = i < count ? line[first * stride + i * Step * stride] : 0;
#pragma unroll
            for (int i = 0; i < ITEMS; i++) keys[i] = i < count ? directed(tie_nans(ascending_key(keys[i]))) : ALL_BITS;
        };
        if (len == ITEMS * Step) read(ITEMS);
        else read(count(len));
    }

    DEVICE u32 count(u32 len) const { return (len + Step - 1 - first) / Step; }
    DEVICE Entry operator[](int i) const { return {first + i * Step, keys[i]}; }
};

#ifdef ENTRY_top_k_short
// GROUP threads share a line.
extern "C" __global__ __launch_bounds__(THREADS) void top_k_short(
    Element* values, i64* indices, const Element* source, u64 lines, const WideDivisor inner, u32 len, u32 k) {
    await_earlier_kernels();
    const u64 own = ((u64)blockIdx.x * THREADS + threadIdx.x) / GROUP, line = min(own, lines - 1);
    const u64 outer = line / inner, within = line - outer * inner.value;
    source += outer * len * inner.value + within;
    const Held<GROUP> held(source, inner.value, threadIdx.x % GROUP, len);
    Entry taken = {};
    for (u32 rank = 0; rank < k; rank++) {
        Entry best = Entry::worst();
#pragma unroll
        for (int i = 0; i < ITEMS; i++) best = (rank == 0 || taken < held[i]) && held[i] < best ? held[i] : best;
        taken = warp_reduce<GROUP>(best, Better());
        if (own < lines && threadIdx.x % GROUP == 0) {
            const u64 at = (outer * k + rank) * inner.value + within;
            values[at] = source[taken.position * inner.value];
            indices[at] = taken.position;
        }
    }
}
#endif

#ifdef ENTRY_top_k_tiles
// A block takes a tile of a line, and sorts at most CAPACITY of its elements. THREADS is at least `k`.
constexpr u32 TILE = THREADS * ITEMS;

struct Tiles {
    WideDivisor inner;
    Divisor per_line;
    u32 len, written_len, k;
};

// A bound that at least `k` entries are within: each warp has its share of threads whose best is.
DEVICE Entry quick_bound(const Held<THREADS>& held, u32 k) {
    Entry best = held[0];
#pragma unroll
    for (int i = 1; i < ITEMS; i++) best = held.keys[i] < best.key ? held[i] : best;
    // A bitonic sort of the warp's lanes.
#pragma unroll
    for (u32 run = 2; run <= 32; run *= 2) {
#pragma unroll
        for (u32 mask = run / 2; mask > 0; mask /= 2) {
            const Entry other = shuffle_xor(best, mask);
            const bool wants_less = ((lane_index() & mask) == 0) == ((lane_index() & run) == 0);
            best = (other < best) == wants_less ? other : best;
        }
    }
    __shared__ Entry of_warp[THREADS / 32];
    if (lane_index() == ceil_div<u32>(k, THREADS / 32) - 1) of_warp[warp_index()] = best;
    __syncthreads();
    return warp_reduce<THREADS / 32>(of_warp[lane_index() % (THREADS / 32)], Worse());
}

// A bit for each entry that is within the bound.
DEVICE u32 within(const Held<THREADS>& held, Entry bound) {
    // Counted from just before the thread's first, its positions are constants.
    bound.position += THREADS - held.first;
    u32 bits = 0;
#pragma unroll
    for (u32 i = 0; i < ITEMS; i++) bits |= bound < Entry{(i + 1) * THREADS, held.keys[i]} ? 0 : 1u << i;
    return bits;
}

// The entries within a bound that at least `k` and at most CAPACITY are, which is found a bit at a time.
DEVICE u32 search(const Held<THREADS>& held, u32 k) {
    Entry bound = {TILE - 1, ALL_BITS};
    Key key_bit = SIGN_BIT;
#pragma unroll 1
    for (u32 position_bit = TILE / 2;;) {
        const Entry trial = {bound.position ^ (key_bit ? 0 : position_bit), bound.key ^ key_bit};
        const u32 bits = within(held, trial), count = block_reduce<THREADS>((u32)__popc(bits), Sum());
        if (count >= k && count <= CAPACITY) return bits;
        if (count >= k) bound = trial;
        if (key_bit) key_bit /= 2;
        else position_bit /= 2;
    }
}

// A bitonic sort, of which every comparison puts the lesser entry first. So any count will do.
DEVICE void sort(Entry* entries, u32 count) {
    for (u32 run = 2; run < 2 * count; run *= 2) {
        for (u32 gap = run / 2; gap > 0; gap /= 2) {
#pragma unroll 1
            for (u32 pair = threadIdx.x, low; (low = pair + (pair & -gap)) < count; pair += THREADS) {
                const u32 high = low ^ (gap == run / 2 ? run - 1 : gap);
                if (high >= count) continue;
                const Entry a = entries[low], b = entries[high];
                if (b < a) entries[low] = b, entries[high] = a;
            }
            __syncthreads();
        }
    }
}

// A few entries each count those that are less, which needs no barrier.
constexpr u32 MOST_COUNTED = THREADS < 192 ? THREADS : 192;

DEVICE u32 rank_among(Entry own, const Entry* entries, u32 count) {
    u32 rank = 0;
#pragma unroll 8
    for (u32 i = 0; i < count; i++) rank += entries[i] < own;
    return rank;
}

// Candidates that tie are in the order of their `positions`, so their own order can stand for that.
extern "C" __global__ __launch_bounds__(THREADS, THREADS < 256 ? 1 : 1024 / THREADS) void top_k_tiles(
    Element* values, i64* indices, const Element* source, const i64* positions, const Tiles tiles) {
    __shared__ Entry chosen[CAPACITY];
    __shared__ u32 count;
    if (threadIdx.x == 0) count = 0;
    await_earlier_kernels();
    const u32 line = blockIdx.x / tiles.per_line, tile = blockIdx.x - line * tiles.per_line.value;
    const u64 start = (u64)line * tiles.len + tile * TILE;
    const u32 len = min(tiles.len - tile * TILE, TILE), k = min(tiles.k, len);
    const Held<THREADS> held(source + start, 1, threadIdx.x, len);

    const u32 real = (1ull << held.count(len)) - 1;
    u32 bits = within(held, quick_bound(held, k)) & real;
    u32 slot = bits ? atomicAdd(&count, __popc(bits)) : 0;
    __syncthreads();
    if (count > CAPACITY) {
        bits = search(held, k) & real;
        __syncthreads();
        if (threadIdx.x == 0) count = 0;
        __syncthreads();
        slot = atomicAdd(&count, __popc(bits));
    }
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
        if (bits >> i & 1) chosen[slot++] = held[i];
    }
    __syncthreads();
    if (count > MOST_COUNTED) sort(chosen, count);
    if (threadIdx.x >= count) return;
    const u32 position = chosen[threadIdx.x].position;
    const u32 place = count > MOST_COUNTED ? threadIdx.x : rank_among(chosen[threadIdx.x], chosen, count);
    if (place >= k) return;
    const u64 outer = line / tiles.inner, rank = tile * tiles.k + place;
    const u64 at = (outer * tiles.written_len + rank - outer) * tiles.inner.value + line;
    values[at] = source[start + position];
    indices[at] = positions ? positions[start + position] : tile * TILE + position;
}
#endif
