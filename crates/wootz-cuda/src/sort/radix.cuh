// Orders a block's tile by one byte of its keys, keeping ties in order.
// Settings: those of keys.cuh; THREADS and ITEMS for each; INDEX, the unsigned type of a position;
// SHUFFLED, for tests, which spoils the order of the atomic additions.
#pragma once
#include "sort/keys.cuh"

constexpr int DIGITS = 256, PASSES = sizeof(T), WARPS = THREADS / 32, TILE = THREADS * ITEMS;
constexpr u32 CROWDED = 12;  // a warp votes when it meets fewer digits than this among 32 keys

// All NaNs get one key, so sorted elements need theirs put back with `copy_nans`.
DEVICE Key key_of(Element element) { return directed(tie_nans(ascending_key(element))); }
constexpr bool RESTORES_NANS = is_float<T> && !INDEXED;

DEVICE u32 digit_of(Key key, u32 pass) {
    if (sizeof(Key) == 8) return (u32)(key >> 8 * pass) % DIGITS;
    return __byte_perm(key, 0, 0x4440 | pass);
}

struct BitOr {
    template <class Word> DEVICE Word operator()(Word a, Word b) const { return a | b; }
};

// A bit for each pass that has work to do, given the bits in which some keys of a line differ.
DEVICE u32 passes_for(Key varying) {
    u32 passes = 0;
#pragma unroll
    for (int pass = 0; pass < PASSES; pass++) passes |= (digit_of(varying, pass) != 0) << pass;
    return passes;
}

// The block's dynamic shared memory. The indices are there only for a permutation.
struct Shared {
    // Lanes with no item count on a spare, which costs less than a branch.
    u32 spare_counters[32];
    u32 counters[WARPS][DIGITS];
    Element keys[TILE];
    INDEX indices[TILE];
};

DEVICE Shared& shared() {
    extern __shared__ uint4 memory[];
    return *(Shared*)memory;
}

// A thread's share of a tile. Each warp has a stretch, which its lanes take in turn.
// The steps are compiled twice, because a warp with a Full stretch runs much faster without the checks.
struct Items {
    static constexpr int STRETCH = 32 * ITEMS, BATCH = ITEMS % 4 == 0 ? 4 : 2;
    Key keys[ITEMS];
    Choose<sizeof(INDEX) == 8, u64, u32> indices[ITEMS];
    int in_warp;  // what is left of the tile at the start of the stretch

    DEVICE explicit Items(u32 count) : in_warp(count - warp_index() * STRETCH) {}
    static DEVICE u32 slot(int item) { return warp_index() * STRETCH + lane_index() + 32 * item; }
    DEVICE bool is_full() const { return in_warp >= STRETCH; }
    DEVICE bool has(int item) const { return 32 * item < in_warp - (int)lane_index(); }

    // Reads this thread's share of an array as long as the tile.
    template <class To, class From> DEVICE void read(To (&to)[ITEMS], const From* tile) const {
        const From* own = opaque(tile + slot(0));
        if (is_full()) {
#pragma unroll
            for (int i = 0; i < ITEMS; i++) to[i] = __ldcs(own + 32 * i);
        } else {
#pragma unroll
            for (int i = 0; i < ITEMS; i++) to[i] = __ldcs(own + min(32 * i, in_warp - 1 - (int)lane_index()));
        }
    }

    template <bool Full> DEVICE u32 increment(int item, u32 pass) const {
        u32* own = shared().counters[warp_index()] + digit_of(keys[item], pass);
        return atomicAdd(Full || has(item) ? own : shared().spare_counters + lane_index(), 1);
    }

    DEVICE void put(int item, u32 slot) const {
        shared().keys[slot] = keys[item];
        if (INDEXED) shared().indices[slot] = indices[item];
    }

    template <bool Full> DEVICE void count(u32 pass) const {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            if (!Full && i % BATCH == 0 && 32 * i >= in_warp) return;
            increment<Full>(i, pass);
        }
    }

    template <bool Full> DEVICE void scatter(u32 pass) const {
#pragma unroll
        for (int first = 0; first < ITEMS; first += BATCH) {
            if (!Full && 32 * first >= in_warp) return;
            u32 slots[BATCH];
#pragma unroll
            for (int n = 0; n < BATCH; n++) {
                const int i = SHUFFLED ? BATCH - 1 - n : n;
                slots[i] = increment<Full>(first + i, pass);
            }
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (Full || has(first + i)) put(first + i, slots[i]);
        }
    }
};

// What thread d of a block of at least DIGITS threads learns of digit d.
struct Bin {
    u32 start, count;
    bool few_digits;  // whether a warp meets so few at a time that voting is quicker than queueing on them
};

// Counts the digits, and leaves each warp's counters at the slots where its keys belong.
// A barrier must follow.
DEVICE Bin count_digits(const Items& items, u32 count, u32 pass) {
    u32* own = shared().counters[warp_index()];
    store(own + 4 * lane_index(), Vec<u32, 4>{});
    store(own + 4 * lane_index() + DIGITS / 2, Vec<u32, 4>{});
    __syncwarp();
    if (items.is_full()) items.count<true>(opaque(pass));
    else items.count<false>(opaque(pass));
    __syncthreads();

    constexpr int EACH = THREADS >= 256 ? 1 : THREADS >= 128 ? 2 : THREADS >= 64 ? 4 : 8;
    const u32 first = threadIdx.x * EACH;
    u32 counts[EACH] = {}, total = 0;
    if (first < DIGITS) {
#pragma unroll 8
        for (int warp = 0; warp < WARPS; warp++) {
            const Vec<u32, EACH> of_warp = load<EACH>(shared().counters[warp] + first);
#pragma unroll
            for (int i = 0; i < EACH; i++) counts[i] += of_warp[i], total += of_warp[i];
        }
    }
    // A digit's chance of being among 32 keys, roughly and in sixteenths, rides above the counts in the scan.
    const f32 scale = __fdividef(16 * 32, count);
    u32 chances = 0;
#pragma unroll
    for (int i = 0; i < EACH; i++) chances += __float2uint_rn(fminf(counts[i] * scale, 16));
    const Scanned<u32> scanned = block_scan<THREADS>(chances << 20 | total, 0u, Sum());
    const u32 start = scanned.before % (1 << 20);
    if (first < DIGITS) {
        Vec<u32, EACH> next = {start};
#pragma unroll
        for (int i = 1; i < EACH; i++) next[i] = next[i - 1] + counts[i - 1];
#pragma unroll 8
        for (int warp = 0; warp < WARPS; warp++) {
            const Vec<u32, EACH> of_warp = load<EACH>(shared().counters[warp] + first);
            store(shared().counters[warp] + first, next);
#pragma unroll
            for (int i = 0; i < EACH; i++) next[i] += of_warp[i];
        }
    }
    return {start, total, scanned.total >> 20 < 16 * CROWDED};
}

// Moves the counter of each present lane's digit by `step`, 1 or -1, once for each such lane. Gives a slot
// among those passed over; lower lanes get lower slots.
DEVICE u32 take_slot_by_vote(u32 digit, bool present, int step) {
    const u32 peers = __match_any_sync(ALL_LANES, present ? digit : DIGITS);
    const u32 earlier = __popc(peers & ((1u << lane_index()) - 1));
    u32& counter = shared().counters[warp_index()][digit];
    const u32 old = counter, moved = old + step * __popc(peers);
    __syncwarp();
    if (present && earlier == 0) counter = moved;
    __syncwarp();
    return (step > 0 ? old : moved) + earlier;
}

// Moves the items to their slots in shared memory.
//
// Without `vote`, slots come from atomic additions. CUDA leaves open the order in which lanes that meet at
// one counter are served, so the caller must check the result as it writes it, and vote if need be.
DEVICE void scatter(const Items& items, u32 pass, bool vote) {
    if (vote) {
#pragma unroll
        for (int i = 0; i < ITEMS; i++) {
            if (32 * i >= items.in_warp) return;
            const u32 slot = take_slot_by_vote(digit_of(items.keys[i], pass), items.has(i), 1);
            if (items.has(i)) items.put(i, slot);
        }
    } else if (items.is_full()) {
        items.scatter<true>(opaque(pass));
    } else {
        items.scatter<false>(opaque(pass));
    }
}

// Calls `write(slot, key, index)` for this thread's share of the `count` scattered items. Says whether each
// belongs after the one before it, going by the key's bits in `mask`, and then by its index.
template <class Write> DEVICE bool write_tile(u32 count, Key mask, Write write) {
    bool sorted = true;
    const auto visit = [&](u32 slot, u32 before) {
        const Key key = shared().keys[slot], previous = shared().keys[before] & mask;
        const INDEX index = INDEXED ? shared().indices[slot] : 0;
        const bool tie_in_order = !INDEXED || shared().indices[before] <= index;
        sorted &= previous < (key & mask) | (previous == (key & mask) & tie_in_order);
        write(slot, key, index);
    };
    constexpr int BATCH = Items::BATCH;
    u32 slot = threadIdx.x;
#pragma unroll 1
    for (; slot + (BATCH - 1) * THREADS < count; slot += BATCH * THREADS) {
        visit(slot, max(slot, 1u) - 1);
#pragma unroll
        for (int i = 1; i < BATCH; i++) visit(slot + i * THREADS, slot + i * THREADS - 1);
    }
#pragma unroll 1
    for (; slot < count; slot += THREADS) visit(slot, max(slot, 1u) - 1);
    return sorted;
}

DEVICE OUT result_of(const Results& results, Key key, INDEX index) {
    return INDEXED ? results(index) : element_of(directed(key));
}

// Copies the NaNs among `count` elements, in order, to successive places.
DEVICE void copy_nans(Element* to, u64 to_stride, const Element* from, u64 from_stride, u32 count) {
    constexpr int RUN = 8;
#pragma unroll 1
    for (u32 done = 0; done < count; done += THREADS * RUN) {
        const u32 first = done + threadIdx.x * RUN;
        u32 found = 0;
#pragma unroll
        for (int i = 0; i < RUN; i++)
            found |= (first + i < count & is_nan(ascending_key(from[min(first + i, count - 1) * from_stride]))) << i;
        const Scanned<u32> nans = block_scan<THREADS>((u32)__popc(found), 0u, Sum());
        for (u32 place = nans.before; found != 0; found &= found - 1)
            to[place++ * to_stride] = from[(first + __ffs(found) - 1) * from_stride];
        to += nans.total * to_stride;
    }
}
