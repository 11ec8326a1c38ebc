"""ONNX's types and stored tensors, inside the file or beside it."""

import math
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.layers.base import require
from aio_armnn.tensor import FLOAT16, FLOAT32, INT8, UINT8, Array, DType

# Weights of these types are widened as they are read, which loses nothing.
_WIDER: dict[int, DType] = {
    TensorProto.INT4: INT8,
    TensorProto.UINT4: UINT8,
    TensorProto.BFLOAT16: FLOAT32,
}


def numpy_type(code: int) -> DType:
    require(code in helper.get_all_tensor_dtypes(), f"expected an ONNX element type, got the number {code}")
    dtype = helper.tensor_dtype_to_np_dtype(code)
    if dtype.kind not in "bfiu" or dtype.isbuiltin != 1:
        name = TensorProto.DataType.Name(code)
        raise UnsupportedError(f"expected ordinary numbers or booleans, got the type {name}")
    return dtype


def working_type(dtype: DType) -> DType:
    """Float16 graphs compute in float32."""
    return FLOAT32 if dtype == FLOAT16 else dtype


class Storage:
    """Reads stored tensors, and remembers the files that it opened."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.files: list[Path] = []

    def read(self, proto: TensorProto | SparseTensorProto) -> Array:
        require(min(proto.dims, default=0) >= 0, f"expected sizes of 0 or more, got {list(proto.dims)}")
        if isinstance(proto, SparseTensorProto):
            return self._dense(proto)
        dtype = _WIDER.get(proto.data_type) or working_type(numpy_type(proto.data_type))
        if proto.data_location == TensorProto.EXTERNAL:
            data = self._external(proto)
            if proto.data_type not in _WIDER:
                return (
                    np.frombuffer(data, numpy_type(proto.data_type))
                    .reshape(proto.dims)
                    .astype(dtype, copy=False)
                )
            proto = TensorProto(dims=proto.dims, data_type=proto.data_type, raw_data=data)
        return numpy_helper.to_array(proto).astype(dtype, copy=False)

    def _dense(self, proto: SparseTensorProto) -> Array:
        values, places = self.read(proto.values), self.read(proto.indices)
        flat = np.zeros(math.prod(proto.dims), values.dtype)
        flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), proto.dims)] = values
        return flat.reshape(proto.dims)

    def _external(self, proto: TensorProto) -> bytes:
        entries = {entry.key: entry.value for entry in proto.external_data}
        path = self._locate(entries.get("location", ""))
        try:
            size, offset = path.stat().st_size, int(entries.get("offset", 0))
            length = int(entries.get("length", size - offset))
            fits = 0 <= offset <= offset + length <= size
            require(fits, f"expected {length} bytes at {offset} of {path}, which has {size}: get a new copy")
            with path.open("rb") as file:
                file.seek(offset)
                data = file.read(length)
        except OSError as error:
            raise ModelError(f"cannot read the weights in {path}: {error.strerror}") from None
        if path not in self.files:
            self.files.append(path)
        return data

    def _locate(self, location: str) -> Path:
        if self.folder is None:
            raise ModelError(f"the weights are in the file {location!r}: load the model by its path")
        path = self.folder / location
        inside = any(path.resolve().is_relative_to(root) for root in _allowed(self.folder.resolve()))
        require(inside, f"expected weights inside the model's folder, got {location!r}: move them there")
        require(path.is_file(), f"the weights file {path} is missing: put it beside the model")
        return path


def _allowed(folder: Path) -> list[Path]:
    """In a Hugging Face cache, the files of a snapshot are links into its repository's `blobs`."""
    snapshots = [up for up in folder.parents if up.name == "snapshots" and "--" in up.parent.name]
    return [folder, *(up.with_name("blobs") for up in snapshots)]
