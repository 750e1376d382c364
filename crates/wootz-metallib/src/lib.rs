//! Read, write, edit and reflect Metal libraries, byte for byte.
