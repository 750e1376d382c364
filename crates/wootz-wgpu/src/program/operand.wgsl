// Moves a chunk of the program's operand X, which is number WALK and has STRIDE along the innermost axis.

#if ${OUTPUT}
fn ${X}_put(position: Position, values: array<${TYPE}, W>) {
#if ${CHUNKED}
    if element_counts(position, W - 1u) {
        ${X}_store(position.line[${WALK}] + position.column, values);
        return;
    }
#end
#if ${BY_ELEMENTS}
    #for w in W
    if element_counts(position, w) {
        ${X}_set(position.line[${WALK}] + (position.column + w) * ${STRIDE}, values[w]);
    }
    #end
#end
}
#else
fn ${X}_fetch(position: Position) -> array<${TYPE}, W> {
#if ${CHUNKED}
    return ${X}_load(position.line[${WALK}] + position.column);
#else
    var values: array<${TYPE}, W>;
    #for w in W
    values[w] = ${X}_get(element_offset(position, position.line[${WALK}], ${STRIDE}, w));
    #end
    return values;
#end
}
#end
