"""Inspects an ONNX file, rewrites it for speed, and opens it with onnxruntime."""

import dataclasses
import platform
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from nfr_jax.common.errors import reading

_RESHAPING = ("Cast", "Identity", "Transpose")
_PIXEL_SCALE = 32  # A shift or divisor this large is meant for pixels of 0 to 255.
_MAX_REWRITTEN = 2**29  # bytes of weights; a rewrite holds three copies


@dataclasses.dataclass(frozen=True)
class Graph:
    """The facts about a model that decide its identity and its input."""

    data_files: tuple[Path, ...]  # external weight files
    takes_pixels: bool  # whether the model itself normalises pixels from 0 to 255
    has_size: bool  # whether the model declares its input size


def inspect(path: Path) -> Graph:
    """Reads the `Graph` facts from an ONNX file, without loading external weight files."""
    with reading(path, "an ONNX model"):
        graph = onnx.load(path, load_external_data=False).graph
        entries = (entry for tensor in _tensors(graph) for entry in tensor.external_data)
        files = sorted({path.parent / entry.value for entry in entries if entry.key == "location"})
        weights = {tensor.name for tensor in graph.initializer}
        given = [value for value in graph.input if value.name not in weights]
        images = [value for value in given if len(value.type.tensor_type.shape.dim) == 4]
        return Graph(
            tuple(files),
            any(_takes_pixels(graph, image, path.parent) for image in images),
            any(image.type.tensor_type.shape.dim[2].dim_value > 0 for image in images),
        )


def open_session(model: Path | bytes) -> onnxruntime.InferenceSession:
    """A single-threaded session. Several threads may share it, each with its own photo."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def without_prelu(path: Path) -> Path | bytes:
    """The model with each PRelu rewritten as convolutions, or `path` if that would not be faster.

    On x86, onnxruntime convolves in a layout of its own, and converts to and from it around every
    PRelu. That is two thirds of MobileFaceNet's time. With slopes a, PRelu(x) = x + (1-a)Relu(-x).
    """
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return path
    if sum(file.stat().st_size for file in (path, *inspect(path).data_files)) > _MAX_REWRITTEN:
        return path
    model = onnx.load(path)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    maps = {node.output[0] for node in graph.node if node.op_type in ("Conv", "BatchNormalization")}
    nodes = []
    for node in graph.node:
        if node.op_type == "PRelu" and node.input[0] in maps and node.input[1] in weights:
            slopes = numpy_helper.to_array(weights[node.input[1]])
            if slopes.dtype == np.float32 and slopes.shape[-3:] == (max(slopes.size, 2), 1, 1):
                nodes += _as_convolutions(node, slopes.reshape(-1, 1, 1, 1))
                continue
        nodes.append(node)
    if len(nodes) == len(graph.node):
        return path
    del graph.node[:]
    graph.node.extend(nodes)
    return model.SerializeToString()


def _as_convolutions(prelu: onnx.NodeProto, slopes: np.ndarray) -> list[onnx.NodeProto]:
    """The nodes that replace one PRelu. onnxruntime fuses the Relu and Add into convolutions."""
    x, y = prelu.input[0], prelu.output[0]
    return [
        *_scaling(x, -np.ones_like(slopes), f"{y}/negated"),
        helper.make_node("Relu", [f"{y}/negated"], [f"{y}/below"]),
        *_scaling(f"{y}/below", 1 - slopes, f"{y}/scaled"),
        helper.make_node("Add", [f"{y}/scaled", x], [y]),
    ]


def _scaling(source: str, factors: np.ndarray, result: str) -> list[onnx.NodeProto]:
    """A convolution that multiplies each channel by its factor."""
    name, groups = f"{result}/factors", len(factors)
    return [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(factors)),
        helper.make_node("Conv", [source, name], [result], group=groups, kernel_shape=[1, 1]),
    ]


def _tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            if attribute.HasField("g"):
                yield from _tensors(attribute.g)


def _takes_pixels(graph: onnx.GraphProto, image: onnx.ValueInfoProto, folder: Path) -> bool:
    """Whether the input is bytes, or is first shifted or divided by a number like 127.5."""
    if image.type.tensor_type.elem_type == onnx.TensorProto.UINT8:
        return True
    constants = {tensor.name: tensor for tensor in graph.initializer}
    name = image.name
    for node in graph.node:  # in the order in which they run
        if node.op_type == "Constant":
            value = helper.get_attribute_value(node.attribute[0])
            constants[node.output[0]] = value
        elif name in node.input and node.op_type in _RESHAPING:
            name = node.output[0]
        elif name in node.input and node.op_type in ("Add", "Sub", "Mul", "Div"):
            if (value := next((constants[n] for n in node.input if n in constants), None)) is None:
                return False
            if isinstance(value, onnx.TensorProto):
                value = numpy_helper.to_array(value, str(folder))
            size = np.abs(value).mean()
            if size <= 1 / _PIXEL_SCALE if node.op_type == "Mul" else size >= _PIXEL_SCALE:
                return True
            name = node.output[0]
    return False
