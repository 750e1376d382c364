//! Internal to wootz: element types, arrays, the operations and their checks.
