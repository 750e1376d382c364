"""Compiles every .cu file of a folder with NVRTC, which needs no GPU. Usage: compile_sources.py FOLDER ARCHITECTURE"""

import ctypes
import os
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The wheel's libraries are on no search path. NVRTC looks for its built-ins by name, so those are loaded first.
WHEEL = Path(sysconfig.get_path("purelib"), "nvidia/cu13/lib")
BUILT_INS = [ctypes.CDLL(str(path)) for path in WHEEL.glob("libnvrtc-builtins.so.*")]
NVRTC = ctypes.CDLL(str(WHEEL / "libnvrtc.so.13") if BUILT_INS else "libnvrtc.so.13")


def failure(source: Path, architecture: str) -> str | None:
    """The compiler's log, if it fails."""
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    NVRTC.nvrtcCreateProgram(ctypes.byref(program), source.read_bytes(), source.name.encode(), 0, None, None)
    options = (ctypes.c_char_p * 2)(b"--std=c++17", f"--gpu-architecture={architecture}".encode())
    status = NVRTC.nvrtcCompileProgram(program, len(options), options)
    NVRTC.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    NVRTC.nvrtcGetProgramLog(program, log)
    NVRTC.nvrtcDestroyProgram(ctypes.byref(program))
    return f"{source.name}: {log.value.decode()}" if status != 0 else None


def main(folder: str, architecture: str) -> int:
    sources = sorted(Path(folder).glob("*.cu"))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 6)) as pool:
        failures = [log for log in pool.map(lambda source: failure(source, architecture), sources) if log]
    for log in failures:
        print(log)
    print(f"air: {len(sources) - len(failures)} of {len(sources)} kernels compile with NVRTC for {architecture}")
    return 1 if failures or not sources else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
