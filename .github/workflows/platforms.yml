# The tests on each operating system, against its own graphics API.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: ${{ matrix.os }}, ${{ matrix.api }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, api: vulkan } # lavapipe
          - { os: macos-latest, api: metal } # a paravirtual Apple GPU
          - { os: windows-latest, api: dx12 } # WARP
    env:
      CARGO_INCREMENTAL: "0"
      WGPU_BACKEND: ${{ matrix.api }}
      # Naming a device makes its absence a failure rather than a skip.
      WOOTZ_TEST_DEVICES: cpu,wgpu
    steps:
      - uses: actions/checkout@v4
      - name: Install lavapipe
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends libvulkan1 mesa-vulkan-drivers
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal
          rustup default stable
      - name: Test
        run: cargo test --workspace --all-features --locked --no-fail-fast
      - name: Test without the optional GPU features
        run: cargo test --workspace --all-features --locked --test suite
        env:
          WOOTZ_TEST_DEVICES: wgpu
          WOOTZ_WGPU_SUBGROUPS: "0"
          WOOTZ_WGPU_16BIT: "0"
