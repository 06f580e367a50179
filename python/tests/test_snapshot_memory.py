"""Categories inferred from the stacks of a memory snapshot, and from TensorFlow's scopes."""

import json
import pickle

import kernscope

FORWARD = [("model.py", "forward"), ("torch/nn/modules/module.py", "_call_impl")]
LOSS, BACKWARD = [("train.py", "my_loss")], [("torch/_tensor.py", "backward")]
UPDATE = [("my_adam.py", "step"), ("torch/optim/optimizer.py", "wrapper")]


def test_a_snapshot_of_two_steps(tmp_path):
    events, sizes = [], {"weight": 1000, "buffer": 30}
    addresses = {"weight": 1, "buffer": 2}

    def allocate(name, size, frames):
        sizes[name], addresses[name] = size, 10 + len(events)
        stack = [{"filename": file, "name": function, "line": 1} for file, function in frames]
        events.append({"action": "alloc", "addr": addresses[name], "size": size, "frames": stack})

    def free(*names):
        events.extend({"action": "free_requested", "addr": addresses[name], "size": sizes.pop(name)} for name in names)

    for step in range(2):
        allocate("output", 5000, FORWARD)
        allocate("log odds", 700, LOSS)
        allocate("one", 4, BACKWARD)
        allocate("output's gradient", 5000, [])
        free("log odds")
        allocate("gradient", 1000, [])
        free("output", "output's gradient", "one")
        allocate("scratch", 300, UPDATE)
        # The momentum is replaced, and not updated in place.
        allocate(f"momentum {step}", 1000, UPDATE)
        free("scratch", "gradient", *["momentum 0"] * step)

    blocks = [{"address": addresses[name], "size": size, "state": "active_allocated"} for name, size in sizes.items()]
    history = [{**event, "time_us": 1_700_000_000_000_000 + index} for index, event in enumerate(events)]
    snapshot = {"segments": [{"device": 0, "total_size": 1 << 20, "blocks": blocks}], "device_traces": [history]}
    (tmp_path / "snapshot.pickle").write_bytes(pickle.dumps(snapshot))

    (gpu,) = kernscope.load(tmp_path / "snapshot.pickle").json("memory")["devices"]
    assert (gpu["categories"], gpu["untraced_bytes"]) == ("inferred", 30)
    most = {"weights": 1000, "gradients": 1000, "activations": 5700, "optimizer_state": 2000, "workspace": 300}
    assert gpu["category_peaks"] == {**most, "inputs": 0, "other": 5034}


def test_tensorflow_scopes(tmp_path):
    events = [{"ph": "M", "name": "process_name", "pid": 0, "args": {"name": "Allocators"}}]
    events.append({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "/device:GPU:0/stream:all Compute"}})
    events.append(
        {
            "ph": "X",
            "cat": "Op",
            "name": "MatMul",
            "pid": 1,
            "tid": 0,
            "ts": 1,
            "dur": 9,
            "args": {"name": "a", "op": "MatMul"},
        }
    )
    total = 0
    for index, (name, size) in enumerate(
        {"IteratorGetNext": 8, "dense/MatMul": 64, "gradients/dense/MatMul": 512}.items()
    ):
        total += size
        tensor = {"cat": "Tensor", "name": name, "pid": 1, "tid": 0, "ts": 2 + index, "id": index}
        events.append({**tensor, "ph": "N"})
        events.append({**tensor, "ph": "O", "args": {"snapshot": {"tensor_description": f"requested_bytes: {size}"}}})
        events.append(
            {
                "ph": "C",
                "cat": "Memory",
                "name": "GPU_0_bfc",
                "pid": 0,
                "tid": 0,
                "ts": 2 + index,
                "args": {"GPU_0_bfc": total},
            }
        )
    (tmp_path / "timeline.json").write_text(json.dumps({"traceEvents": events}))

    memory = kernscope.load(tmp_path / "timeline.json").memory()
    assert memory.select("categories", "at_peak.inputs", "at_peak.activations", "at_peak.other").row(0) == (
        "inferred",
        8,
        64,
        512,
    )
