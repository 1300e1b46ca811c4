"""Preprocessing graphs in lmflow's YAML."""

from __future__ import annotations

from ._native import PipelineStream, Tensor, _Graph

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from typing import Any

    _Kernels = Mapping[str, Callable[..., Any]]

_REGISTERED: dict[str, Callable[..., Any]] = {}
# Past the longest graph that is accepted, so that a huge file is refused without being read.
_MAX_READ_BYTES = 8 << 20


def register_kernel(name: str, function: Callable[..., Any]) -> None:
    """Registers a function as a pipeline kernel, for the graphs that are loaded afterwards.

    The function is called with a tensor for each input port, and the node's options as keywords. It
    returns a tensor, a tuple with one for each output port, or None. Its ops fuse with those of the
    other nodes.
    """
    if not isinstance(name, str) or not callable(function):
        raise TypeError("register_kernel: expected a name and a function")
    _REGISTERED[name] = function


class Pipeline:
    """A graph of preprocessing kernels, run as a fused function. Threads may share one."""

    def __init__(self, yaml: str | bytes, kernels: _Kernels | None = None) -> None:
        self._yaml = yaml.encode() if isinstance(yaml, str) else yaml
        self._kernels = {**_REGISTERED, **(kernels or {})}
        self._graph = _Graph(self._yaml, self._kernels)

    @classmethod
    def from_yaml(cls, text: str, kernels: _Kernels | None = None) -> Pipeline:
        """Loads a graph from YAML text.

        `kernels` maps names to functions, as `register_kernel` does, but for this graph alone.
        """
        return cls(text, kernels)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], kernels: _Kernels | None = None) -> Pipeline:
        """Loads a graph from a YAML file. `kernels` is as in `from_yaml`."""
        with open(path, "rb") as file:
            yaml = file.read(_MAX_READ_BYTES)
        try:
            return cls(yaml, kernels)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @property
    def inputs(self) -> list[str]:
        """The names of the input ports."""
        return self._graph.inputs

    @property
    def outputs(self) -> list[str]:
        """The names of the output ports."""
        return self._graph.outputs

    def _in_port_order(self, frame: Any) -> Any:
        """The arrays of a frame, which is one array, a sequence of them, or a dict by port."""
        ports = self.inputs
        if not isinstance(frame, dict):
            return [frame] if len(ports) == 1 else frame
        if frame.keys() != set(ports):
            raise ValueError(f"pipeline: {list(frame)} do not match the input ports {ports}")
        return [frame[port] for port in ports]

    def _unwrap(self, tensors: list[Tensor]) -> Any:
        """The only output, or a dict of the outputs by port."""
        return tensors[0] if len(tensors) == 1 else dict(zip(self.outputs, tensors, strict=True))

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Runs the graph, and returns its output, or a dict by port if it has several.

        Pass the inputs in the order of their ports, by name, or in one dict.
        """
        if named and inputs:
            raise TypeError("pipeline: give the inputs in order or by name, not both")
        if named:
            frame = self._in_port_order(named)
        elif len(inputs) == 1 and isinstance(inputs[0], dict):
            frame = self._in_port_order(inputs[0])
        else:
            frame = inputs
        return self._unwrap(self._graph.run(frame))

    def map(self, frames: Iterable[Any], ahead: int = 2) -> Iterator[Any]:
        """Runs the graph on each frame and yields the results in order.

        A frame is a tensor, or a tuple or dict of several. Up to `ahead` frames are read ahead of
        the result that was last yielded. Each is run or copied as it is read, so the source may
        reuse its buffer. With `ahead=0` each frame runs at once, on the calling thread.
        """
        outputs = self._graph.map(map(self._in_port_order, frames), ahead)
        return map(self._unwrap, outputs)

    def stream(self, capacity: int | None = None) -> PipelineStream:
        """Starts the graph on a thread of its own, to `send` frames to and `poll` results from.

        `capacity` is the number of frames that may be in flight, by default the graph's
        `max_queue_size`, or 100.
        """
        return self._graph.stream(capacity)

    def __reduce__(self) -> tuple[Any, ...]:
        used = self._graph.kernels & self._kernels.keys()
        return Pipeline, (self._yaml, {name: self._kernels[name] for name in sorted(used)})

    def __repr__(self) -> str:
        return f"Pipeline(inputs={self.inputs}, outputs={self.outputs})"
