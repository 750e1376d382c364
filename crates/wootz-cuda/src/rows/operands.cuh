// A row's operands and ramps, and the places that hold its vectors between passes.
#pragma once
#include "rows/threads.cuh"

// Offsets from the start of a row.
template <Mode How> struct Offsets {
    const INDEX (&strides)[RANK];

    DEVICE INDEX of_lane(int lane) const { return lane * lane_stride<How>(strides[LANE_AXIS]); }
    template <class Item> DEVICE INDEX of(const Item& item) const { return item.at.offset(strides, ACROSS ? strides[0] : of_lane(1)); }
};

template <Mode How> struct Ramp {
    Offsets<How> offsets;
    INDEX start;

    DEVICE Ramp(const INDEX (&strides)[RANK], const Row& row) : offsets{strides}, start(row.at.offset(strides)) {}

    DEVICE i64 of_row(int lane) const { return ramp_value(start + offsets.of_lane(lane)); }
    template <class Item> DEVICE i64 at(const Item& item, int lane) const { return ramp_value(start + offsets.of(item) + offsets.of_lane(lane)); }

    // Whether that is `wanted`. Where the lanes want the same, this leaves one narrow comparison for each.
    template <class Item> DEVICE bool is(const Item& item, int lane, i64 wanted) const {
        const u64 ahead = (u64)wanted - at(item, 0);
        return (ahead <= (u64)greatest<INDEX>() ? (INDEX)ahead : -1) == offsets.of_lane(lane);
    }
};

template <class Elem, Mode How> struct Operand {
    Offsets<How> offsets;
    Elem* start;

    DEVICE Operand(void* array, const INDEX (&strides)[RANK], const Row& row)
        : offsets{strides}, start((Elem*)array + row.at.offset(strides)) {
        __builtin_assume(__isGlobal(start));
    }

    DEVICE Acc<Elem> of_row(int lane) const { return widen(start[offsets.of_lane(lane)]); }

    DEVICE void write_row(const Row& row, const GridPosition& place, const Counts& counts, const Acc<Elem> (&values)[ROWS]) const {
        if (!row.is_live || member_index() > 0 || (CLUSTER > 1 && place.part > 0)) return;
        Elem* own = start + (PARTS ? place.part * counts.part_stride : 0);
        EACH_LANE(ROWS) own[offsets.of_lane(lane)] = narrow<Elem>(values[lane]);
    }

    template <class Item> DEVICE Lanes<Elem, Item::width> read(const Item& item) const {
        return Lanes<Elem, Item::width>::template read<How>(start + offsets.of(item), offsets.of_lane(1));
    }

    template <class Item> DEVICE void write(const Item& item, const Acc<Elem> (&values)[Item::width]) const {
        const auto lanes = Lanes<Elem, Item::width>::narrowed(values);
        if (item.is_live) lanes.template write<How>(start + offsets.of(item), offsets.of_lane(1));
    }

    // Asks the L2 cache for the same item of another row.
    template <class Item> DEVICE void prefetch(const Item& item, const Row& row, const Row& other) const {
        const INDEX apart = other.at.offset(offsets.strides) - row.at.offset(offsets.strides);
        asm volatile("prefetch.global.L2 [%0];" ::"l"(start + apart + offsets.of(item)));
    }
};

// What both kinds of holder do, given `Self`'s place for each vector.
template <class Self, class Elem> struct Holder {
    Lanes<Elem, 1> edges[EDGES > 0 ? EDGES : 1];

    DEVICE Lanes<Elem, 1>& operator[](const Edge& item) { return edges[item.slot]; }
    DEVICE Lanes<Elem, WIDTH>& operator[](const Vector& item) { return ((Self*)this)->place(item); }

    template <class Item> DEVICE void put(const Item& item, const Acc<Elem> (&values)[Item::width]) {
        (*this)[item] = Lanes<Elem, Item::width>::narrowed(values);
    }

    // Copies into shared memory have arrived after `finish_copies`.
    template <class Item, Mode How> DEVICE void fetch(const Item& item, const Operand<Elem, How>& from) {
        if constexpr (Self::is_shared && How == ALIGNED && sizeof(Elem) * Item::width == 16) {
            start_copy(&(*this)[item], from.start + from.offsets.of(item));
        } else {
            (*this)[item] = from.read(item);
        }
    }
};

template <class Elem> struct InRegisters : Holder<InRegisters<Elem>, Elem> {
    static constexpr bool is_shared = false;
    Lanes<Elem, WIDTH> vectors[ITEMS];

    DEVICE Lanes<Elem, WIDTH>& place(const Vector& item) { return vectors[item.slot]; }
};

// A thread reads back only what it wrote, so there is no barrier.
template <class Elem> struct InShared : Holder<InShared<Elem>, Elem> {
    static constexpr bool is_shared = true;
    Lanes<Elem, WIDTH>* own;

    // It comes after holders that have `before` bytes for each position.
    DEVICE InShared(const Counts& counts, u32 before)
        : own((Lanes<Elem, WIDTH>*)(row_area() + (u32)counts.steps * (THREADS * WIDTH * before)) + threadIdx.x) {}

    DEVICE Lanes<Elem, WIDTH>& place(const Vector& item) { return own[item.step * THREADS]; }
};
