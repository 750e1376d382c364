// How the elements of a window combine. With WINNERS, the result is where in its plane the first maximum is.

#if MAX
// An integer ordered as the elements are, with NaN above all, and the element's offset.
alias Acc = vec2i;

const NOTHING = vec2i(-0x7fffffff - 1, 0x7fffffff);

fn lift(x: f32, offset: u32) -> Acc {
    // Zeros of either sign tie for first place.
    let bits = select(bitcast<i32>(x), 0, WINNERS && bitcast<u32>(x) == 0x80000000u);
    return vec2(select(flip_negative(bits), 0x7fffffff, is_nan(x)), i32(offset));
}

// `later` comes after `earlier` in row order.
fn append(earlier: Acc, later: Acc) -> Acc {
    return vec2(max(earlier.x, later.x), select(earlier.y, later.y, later.x > earlier.x));
}

fn combine(a: Acc, b: Acc) -> Acc {
    return select(append(a, b), append(b, a), b.y < a.y);
}
#else
alias Acc = f32;

const NOTHING = 0.0f;

fn lift(x: f32, offset: u32) -> Acc {
    return x;
}

fn append(earlier: Acc, later: Acc) -> Acc {
    return earlier + later;
}

fn combine(a: Acc, b: Acc) -> Acc {
    return a + b;
}
#end

fn result_of(total: Acc, row: u32, column: u32) -> Value {
#if !MAX
    return total / (counted(vertical(), row) * counted(horizontal(), column));
#else
#if WINNERS
    return u32(total.y);
#else
    return bitcast<f32>(flip_negative(total.x));
#end
#end
}
