// Sets every element of `y` to one value.

#include line.wgsl VIEW=y STORES=1

fn run(group: u32) {
    var values: array<Value, W>;
    #for w in W
    #if WIDE
    values[w] = vec2(p.value_low, p.value_high);
    #else
    values[w] = p.value_low;
    #end
    #end
    store_in_line(line_at(0u), group * THREADS + tid, values);
}
