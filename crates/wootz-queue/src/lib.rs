//! Internal to wootz: batching, hazards, events and failures over a small driver trait.
