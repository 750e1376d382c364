// Sets every element of `y` to one value.

#include line.wgsl VIEW=y STORES=1

fn run(group: u32) {
    var values: array<Value, W>;
    #for w in W
    #if WIDE
    values[w] = vec2(p.low, p.high);
    #else
    values[w] = p.low;
    #end
    #end
    store_in_line(line_at(0u), group * THREADS + tid, values);
}
