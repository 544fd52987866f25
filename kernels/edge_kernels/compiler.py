"""Compiles the kernels on the device itself with NVRTC, so that installing needs no compiler."""

from pathlib import Path

from cuda.bindings import nvrtc

from edge_kernels.driver import CudaError, call

SOURCES = Path(__file__).parent / "cuda"


def read_sources() -> dict[bytes, bytes]:
    return {path.name.encode(): path.read_bytes() for path in sorted(SOURCES.glob("*.cu*"))}


def compiler_version() -> str:
    try:
        return "{}.{}".format(*call(nvrtc.nvrtcVersion))
    except (RuntimeError, OSError) as error:
        raise CudaError("NVRTC, CUDA's run-time compiler, was not found") from error


def compile_kernels(sm: int) -> bytes:
    """A cubin, not PTX: a driver refuses PTX from a toolkit newer than itself."""
    headers = read_sources()
    main = headers.pop(b"kernels.cu")
    program = call(nvrtc.nvrtcCreateProgram, main, b"kernels.cu", len(headers), [*headers.values()], [*headers])
    try:
        options = [f"--gpu-architecture=sm_{sm}".encode(), b"--std=c++17", b"-default-device", b"-lineinfo"]
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0] != 0:
            log = bytes(call(nvrtc.nvrtcGetProgramLogSize, program))
            call(nvrtc.nvrtcGetProgramLog, program, log)
            raise CudaError(f"NVRTC {compiler_version()} cannot compile for sm_{sm}: {log[:-1].decode().strip()}")
        cubin = bytes(call(nvrtc.nvrtcGetCUBINSize, program))
        call(nvrtc.nvrtcGetCUBIN, program, cubin)
        return cubin
    finally:
        call(nvrtc.nvrtcDestroyProgram, program)
