//! Internal to wootz: the wgpu back end, for Metal, Vulkan and DX12.
