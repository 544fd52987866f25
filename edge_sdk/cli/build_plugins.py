"""`edge-sdk build-plugins`."""

from pathlib import Path

import click

from edge_sdk.cli import common
from edge_sdk.errors import EdgeSdkError
from edge_sdk.files import write_file
from edge_sdk.runtime.devices import count_gpus
from edge_sdk.runtime.tensorrt.library import installed_module, load_tensorrt
from edge_sdk.runtime.tensorrt.plugins import library_path


@click.command("build-plugins")
@click.option("--tensorrt-root", type=common.PATH, envvar="TENSORRT_ROOT", help="Holds TensorRT's include/.")
@click.option("--sm", type=click.IntRange(75), multiple=True, help="A GPU to build for.  [default: those here, or all]")
@click.option("-o", "--output", type=common.PATH, help="The file to write.  [default: where Detector looks]")
@common.json_option
def command(tensorrt_root: Path | None, sm: tuple[int, ...], output: Path | None, as_json: bool) -> None:
    """Build the SK select and NMS plugins for TensorRT. Needs CMake, nvcc and TensorRT's headers."""
    from edge_kernels import build

    if not sm and (count := count_gpus()[0]):
        from edge_kernels.driver import describe_device

        sm = tuple({describe_device(index).sm for index in range(count)})
    try:
        headers = build.find_headers(tensorrt_root)
        major = build.header_major(headers)
        if not output and installed_module() == "tensorrt" and load_tensorrt().major != major:
            raise EdgeSdkError(f"{headers} is for TensorRT {major}, but {load_tensorrt().version} is installed")
        library = build.build_library(headers, sorted(sm))
    except build.BuildError as error:
        raise EdgeSdkError(str(error)) from error
    output = output or library_path(major)
    write_file(output, library)
    if as_json:
        common.print_json({"library": str(output), "tensorrt_major": major})
    else:
        click.echo(f"Built {output} for TensorRT {major}")
