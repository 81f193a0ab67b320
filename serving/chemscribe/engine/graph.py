"""A segment's ONNX graph, with its inputs and outputs bound by pointer on any device."""

import numpy as np
import onnx
import onnxruntime

from chemscribe.engine.device import Buffer, Device
from chemscribe.errors import ChemScribeError
from chemscribe_export.folder import ModelFolder


class Graph:
    def __init__(self, folder: ModelFolder, name: str, device: Device) -> None:
        path = folder.file(f"{name}.onnx")
        graph = onnx.load(path).graph
        self._inputs, self._outputs = (
            {value.name: value.type.tensor_type.shape.dim[1].dim_value for value in values}
            for values in (graph.input, graph.output)
        )
        self._device, self._run_options = device, onnxruntime.RunOptions()
        options = onnxruntime.SessionOptions()
        device.configure(options, self._run_options)
        provider = device.provider(name, self._inputs)
        try:
            self._session = onnxruntime.InferenceSession(
                path, options, [provider], enable_fallback=0
            )
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise ChemScribeError(f"{provider[0]} cannot run {path}: {error}") from error
        if provider[0] not in self._session.get_providers():
            raise ChemScribeError(f"{provider[0]} did not load; ONNX Runtime's log above says why")

    def __call__(self, x: Buffer, attended: Buffer) -> tuple[Buffer, Buffer]:
        device, binding = self._device, self._session.io_binding()
        inputs = dict(zip(self._inputs, (x, attended), strict=False))
        outputs = {name: device.empty(len(x), width) for name, width in self._outputs.items()}
        for bind, buffers in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, buffer in buffers.items():
                bind(name, device.memory, 0, np.float32, buffer.shape, device.pointer(buffer))
        self._session.run_with_iobinding(binding, self._run_options)
        return outputs.get("residual", x), outputs["out"]
