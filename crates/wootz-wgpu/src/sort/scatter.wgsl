// Sorts a tile stably by one digit in workgroup memory, then writes each digit's run to where it belongs in the line.
//
// Elements are ranked by logical warps of 16 threads, each with a run of the tile, and one word for each digit. The
// word's high half counts the warp's earlier elements with that digit. In the low half, the threads that hold it now
// each set a bit. That needs no subgroup operations, and the sums are the same in whatever order the additions land.

#include team_scan.wgsl NAME=team_scan TYPE=vec2u OP=add_counts BACKWARD=false

const WARP = 16u;
const WARPS = THREADS / WARP;

// First the warps' words; then the tile, a word of each element at a time.
var<workgroup> table: array<atomic<u32>, max(WARPS * THREADS, TILE)>;
// For each digit, what to add to a place in the sorted tile to get the place in the line.
var<workgroup> displacements: array<u32, THREADS>;

fn add_counts(a: vec2u, b: vec2u) -> vec2u {
    return a + b;
}

// The index in the tile of an item before sorting.
fn unsorted(item: u32) -> u32 {
    return (tid / WARP * ITEMS + item) * WARP + tid % WARP;
}

// The word that an item is ranked in. Items beyond the tile take the last digit, and so the last places.
fn word_of(tile: Tile, item: u32, bits: Bits) -> u32 {
    return tid / WARP * THREADS + select(255u, digit_of(bits), unsorted(item) < tile.count);
}

// Moves each word to its place, and returns those at `item * THREADS + tid`.
fn exchange(words: array<u32, ITEMS>, places: array<u32, ITEMS>) -> array<u32, ITEMS> {
    workgroupBarrier();
    #for item in ITEMS
    atomicStore(&table[places[item]], words[item]);
    #end
    workgroupBarrier();
    var sorted: array<u32, ITEMS>;
    #for item in ITEMS
    sorted[item] = atomicLoad(&table[item * THREADS + tid]);
    #end
    return sorted;
}

fn run(group: u32) {
    let tile = tile_of(group);
    var elements: array<Bits, ITEMS>;
    #for item in ITEMS
    elements[item] = element(tile, unsorted(item));
    #end
    // How many elements have this thread's digit in the tiles before this one, and in the whole line.
    let in_earlier_tiles = select(0u, counts_get(max(tile.counter, THREADS) - THREADS), tile.first > 0u);
    let in_line = counts_get(((tile.line + 1u) * p.tiles - 1u) * THREADS + tid);
    #for warp in 16
    atomicStore(&table[warp * THREADS + tid], 0u);
    #end
    workgroupBarrier();

    // An item's rank in its warp, with its word in the high half.
    var places: array<u32, ITEMS>;
    let own_bit = 1u << (tid % WARP);
    #for item in ITEMS
    let at = word_of(tile, item, elements[item]);
    atomicAdd(&table[at], own_bit);
    workgroupBarrier();
    let word = atomicLoad(&table[at]);
    workgroupBarrier();
    let ahead = word & (own_bit - 1u);
    places[item] = (at << 16u) + (word >> 16u) + countOneBits(ahead);
    if ahead == 0u {
        let peers = word & 0xffffu;
        atomicAdd(&table[at], (countOneBits(peers) << 16u) - peers);
    }
    #end
    workgroupBarrier();

    // Each thread turns its digit's counts into the places where each warp's elements with that digit start.
    var earlier: array<u32, WARPS>;
    var total = 0u;
    #for warp in 16
    earlier[warp] = total;
    total += atomicLoad(&table[warp * THREADS + tid]) >> 16u;
    #end
    let starts = team_scan(vec2(total, in_line), vec2(0u)).before;
    #for warp in 16
    atomicStore(&table[warp * THREADS + tid], starts.x + earlier[warp]);
    #end
    displacements[tid] = starts.y + in_earlier_tiles - starts.x;
    workgroupBarrier();
    #for item in ITEMS
    places[item] = (places[item] & 0xffffu) + atomicLoad(&table[places[item] >> 16u]);
    #end

#if WIDE
    var words: array<u32, ITEMS>;
    #for part in 2
    #for item in ITEMS
    words[item] = elements[item][part];
    #end
    words = exchange(words, places);
    #for item in ITEMS
    elements[item][part] = words[item];
    #end
    #end
#else
    elements = exchange(elements, places);
#end

#if INDICES
    var origins: array<u32, ITEMS>;
    #for item in ITEMS
    #if FIRST
    origins[item] = tile.first + unsorted(item);
    #else
    origins[item] = old_indices_get(tile.line * p.len + tile.first + min(unsorted(item), tile.count - 1u));
    #end
    #end
    origins = exchange(origins, places);
#end

    let start = line_start(tile.line, p.y_inner);
    #for item in ITEMS
    let place = item * THREADS + tid;
    let at = start + (displacements[digit_of(elements[item])] + place) * p.y_inner;
    if place < tile.count {
        #if LAST
        indices_set(at, permutation_entry(start, origins[item]));
        #else
        y_set(at, elements[item]);
        #if INDICES
        indices_set(at, origins[item]);
        #end
        #end
    }
    #end
}
