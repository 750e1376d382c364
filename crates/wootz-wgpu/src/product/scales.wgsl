// How a tile's factors were scaled on their way from bf16 to f16.

// The power of two that undoes it.
var<private> back: i32;

// Whether they lost nothing. It comes before `unscaled`.
fn fits_f16(tile: Tile) -> bool {
    let a = panel_range(tile.batch * p.a_panels + tile.top / PANEL);
    let b = panel_range(p.b_first_panel + tile.batch * p.b_panels + tile.left / PANEL);
    // Any sum vanishes at this exponent.
    back = max(-shift_of(a) - shift_of(b), -252);
    return is_narrow(a) && is_narrow(b);
}

// Both steps go the same way, so the first is in range if the second is.
fn unscaled(sums: vec4f) -> vec4f {
    let partly = sums * power_of_two(back >> 1u);
    return vec4(pinned(partly.x), pinned(partly.y), pinned(partly.z), pinned(partly.w)) * power_of_two(back - (back >> 1u));
}
