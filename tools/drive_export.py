"""Drives an exported HMNet from its manifest alone, with nothing but NumPy and ONNX Runtime.

It is written to be read, and ported to your own language. docs/deployment.md explains it.
Run it on a folder to check ONNX Runtime against the folder's reference:

    python tools/drive_export.py FOLDER
"""

import json
import os
import sys
from collections import deque
from pathlib import Path

import numpy as np

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def onnx_runtime(path):
    """A graph as a function from its named inputs to the list of its outputs."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # or each graph's idle threads would spin against the next's
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)


class Model:
    """The graphs, the schedule and the state of one stream."""

    def __init__(self, folder, load=onnx_runtime):
        self.folder = Path(folder)
        self.manifest = json.loads((self.folder / "manifest.json").read_text())
        if self.manifest["format"] != 1:
            raise ValueError(f"{folder} has a format that this program does not know")
        self.graphs, self.schedule = self.manifest["graphs"], self.manifest["schedule"]
        self.loaded = {name: load(self.folder / each["file"]) for name, each in self.graphs.items()}
        self.tensors = {"grid": np.zeros(self.graphs["start"]["inputs"]["grid"]["shape"], "f")}
        self.run_graph("start")
        self.steps = 0

    def run_graph(self, name):
        """A graph reads the tensors that its inputs name. Its output ``x.out`` replaces ``x``."""
        graph = self.graphs[name]
        results = self.loaded[name]({key: self.tensors[key] for key in graph["inputs"]})
        for key, array in zip(graph["outputs"], results, strict=True):
            self.tensors[key.removesuffix(".out")] = array

    def step(self, cell, kind, **inputs):
        self.tensors |= inputs | ({"events": (cell, kind)} if len(cell) else {})
        phase = self.steps % self.schedule["cycle"]
        for call in self.schedule["step"]:
            if phase in call["phases"] and self.steps >= call["first_step"]:
                self.run_call(call)
        self.steps += 1

    def head(self, task):
        for call in self.schedule["heads"][task]:
            self.run_call(call)
        return self.tensors[task]

    def run_call(self, call):
        operator, inputs = call["operator"], call["inputs"]
        if operator == "drop":
            self.tensors = {key: x for key, x in self.tensors.items() if key not in inputs}
        elif not all(key in self.tensors for key in inputs):
            return
        elif operator == "copy":
            self.tensors[call["outputs"][0]] = self.tensors[inputs[0]]
        elif operator == "event_write":
            self.write_events(*self.tensors["events"])
        else:
            self.run_graph(operator)

    def write_events(self, cell, kind):
        events = self.manifest["preprocessing"]["events"]
        capacity, padding = events["capacity"], (0, -len(cell) % events["capacity"])
        cell = np.pad(cell, padding, constant_values=events["padding_cell"]).astype(np.int32)
        kind = np.pad(kind, padding).astype(np.int32)
        self.run_graph("event_write.query")
        self.tensors |= {"read": self.tensors["nothing_read"], "log_total": self.tensors["gate"]}
        for i in range(0, len(cell), capacity):
            self.tensors |= {"cell": cell[i : i + capacity], "kind": kind[i : i + capacity]}
            self.run_graph("event_write.attention")
        self.run_graph("event_write.merge")

    def reference_errors(self):
        """For a new model: by how much each head misses the reference, over its spread."""
        arrays = read_safetensors(self.folder / self.manifest["reference"]["file"])
        while f"{self.steps}/cell" in arrays:
            named = {key.partition("/")[::2]: array for key, array in arrays.items()}
            self.step(**{key: x for (step, key), x in named.items() if step == str(self.steps)})
        return {
            task: float(
                np.sqrt(np.mean((self.head(task) - arrays[task]) ** 2)) / arrays[task].std()
            )
            for task in self.schedule["heads"]
        }


def read_safetensors(path):
    data, types = path.read_bytes(), {"F32": "<f4", "I32": "<i4", "I64": "<i8"}
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.frombuffer(data[start:][slice(*t["data_offsets"])], types[t["dtype"]])
        .reshape(t["shape"])
        .copy()
        for name, t in json.loads(data[8:start]).items()
    }


class Stream:
    """From a camera's windows and frames to the inputs of each step."""

    def __init__(self, model):
        self.model, self.facts = model, model.manifest["preprocessing"]
        self.snapshots = self.facts["snapshots"] and Snapshots(self.facts)
        self.frames, self.deadline_ns = [], 0

    def add_frame(self, t_ns, pixels):
        """``pixels`` are uint8, of the manifest's ``size``, and grey if it says so."""
        self.frames.append((t_ns, pixels))

    def step(self, start_ns, t_ns, x, y, p):
        """Takes the events from ``start_ns`` up to, but not including, one step later."""
        facts, events = self.facts, self.facts["events"]
        phase, end_ns = self.model.steps % self.model.schedule["cycle"], start_ns + facts["step_ns"]
        x, y, stride = (
            x.astype(int) // facts["scale"],
            y.astype(int) // facts["scale"],
            events["stride"],
        )
        time_bin = np.maximum(t_ns - start_ns, 0) * events["time_bins"] // facts["step_ns"]
        cell = y // stride * events["columns"] + x // stride
        kind = ((time_bin * stride + y % stride) * stride + x % stride) * 2 + p
        frame, inputs = facts["frames"] and self.frame_for(phase, end_ns), {}
        if self.snapshots:
            inputs = self.snapshots.step(phase, end_ns, x, y, p, frame)
        elif frame:
            inputs = {"pixels": normalised(frame[1], facts["frames"])}
        self.model.step(cell, kind, **{name: array[None] for name, array in inputs.items()})

    def frame_for(self, phase, end_ns):
        """The newest unused frame from before the end of the step in which it is chosen."""
        if phase == self.facts["frames"]["chosen_phase"]:
            self.deadline_ns = end_ns
        if phase != self.facts["frames"]["taken_phase"]:
            return None
        due = [frame for frame in self.frames if frame[0] < self.deadline_ns]
        self.frames = self.frames[len(due) :]
        return due[-1] if due else None


def normalised(pixels, facts):
    values = (np.atleast_3d(pixels) - np.array(facts["mean"])) / facts["std"]
    return np.broadcast_to(values, (*pixels.shape[:2], facts["channels"])).astype("f")


class Snapshots:
    """For a model with a MobileNet: the event surface, and the motion since each snapshot."""

    def __init__(self, facts):
        self.facts, self.c = facts, facts["snapshots"]
        width, height = facts["size"]
        self.surface = np.zeros((-(-height // 2), -(-width // 2), 3), "f")
        self.still = self.shown = np.zeros((-(-height // 8), -(-width // 8), 4))
        self.smoothed, self.pending, self.cycles_to_hold = None, None, 0
        self.history = deque(maxlen=self.c["history_steps"])

    def step(self, phase, end_ns, x, y, p, frame):
        self.add_events(x, y, p)
        flow = self.measure_flow()
        self.history.append((end_ns, self.surface, flow))
        if phase == self.c["shown_phase"] and self.pending is not None:
            self.shown, self.pending = self.pending, None
        self.shown = advect(self.shown, flow)
        if self.pending is not None:
            self.pending = advect(self.pending, flow)
        taken = phase == self.facts["frames"]["taken_phase"]
        return origins(self.shown) | (self.snapshot(frame, end_ns) if taken else {})

    def add_events(self, x, y, p):
        steps = np.array(self.c["decay_ns"]) / self.facts["step_ns"]
        kept, sign = np.exp(-1 / steps), 2.0 * p - 1
        gains = (1 - kept) * steps / self.facts["scale"] ** 2
        self.surface = np.where(abs(self.surface) > 1e-4, self.surface * kept, 0).astype("f")
        np.add.at(self.surface, (y // 2, x // 2), np.column_stack([sign, sign, sign**2]) * gains)

    def measure_flow(self):
        """By Lucas and Kanade, in pixels a step: x and y near each cell, then widely around it."""
        (rows, columns, _), sums = self.still.shape, self.surface[..., 1]
        padded = np.zeros((4 * rows + 2, 4 * columns + 2))
        padded[1 : 1 + sums.shape[0], 1 : 1 + sums.shape[1]] = sums / np.sqrt(abs(sums) + 1)
        before, self.smoothed = self.smoothed, blurred(padded, *self.c["gaussians"]["smooth"])
        if before is None:
            return self.still
        both, dt = before + self.smoothed, (self.smoothed - before)[1:-1, 1:-1]
        dx, dy = (both[1:-1, 2:] - both[1:-1, :-2]) / 8, (both[2:, 1:-1] - both[:-2, 1:-1]) / 8
        products = np.dstack([dx * dx, dx * dy, dy * dy, dx * dt, dy * dt])
        moments = products.reshape(rows, 4, columns, 4, 5).sum((1, 3))
        near, wide = (blurred(moments, *self.c["gaussians"][name]) for name in ("near", "wide"))
        u, v = least_squares(wide, self.c["wide_prior"], 0, 0)
        prior = self.c["near_prior"] + self.c["near_prior_share"] * (near[..., 0] + near[..., 2])
        return np.dstack([*least_squares(near, prior, u, v), u, v])

    def snapshot(self, frame, now_ns):
        if not frame and self.cycles_to_hold:
            self.cycles_to_hold -= 1
            return {}
        if not frame:
            blank = np.zeros((*self.facts["size"][::-1], 1), "f")
            return {"pixels": blank, "surface": self.start_at(now_ns)}
        (t_ns, grey), self.cycles_to_hold = frame, self.c["hold_cycles"]
        if self.is_clear(grey):
            grey, surface = self.brightened(grey), np.zeros_like(self.start_at(t_ns))
        else:
            is_faint = averaged(grey, 8).std() < self.c["faint_spread"]
            surface = self.start_at(now_ns if is_faint else t_ns)
        return {"pixels": normalised(grey, self.facts["frames"]), "surface": surface}

    def start_at(self, t_ns):
        """Measure motion from this time on, and return the event surface of that time."""
        then_ns, surface, _ = min(self.history, key=lambda past: abs(past[0] - t_ns))
        self.pending = self.still
        for end_ns, _, flow in self.history:
            if end_ns > then_ns:
                self.pending = advect(self.pending, flow)
        return surface

    def is_clear(self, grey):
        half = averaged(grey, 2)
        for a in (half, half.T):
            fine, coarse = (np.sqrt(np.mean((a[k:] - a[:-k]) ** 2)) for k in (1, 4))
            if coarse < self.c["min_contrast"] or fine < self.c["min_sharpness"] * coarse:
                return False
        return np.mean(half > 250) <= self.c["max_saturated"]

    def brightened(self, grey):
        median = np.clip(np.median(grey[::8, ::8]) / 255, 0.01, self.c["mid_grey"])
        gamma = max(np.log(self.c["mid_grey"]) / np.log(median), self.c["min_gamma"])
        return np.round(255 * (grey / 255) ** gamma)


def averaged(grey, side):
    rows, columns = (length // side for length in grey.shape)
    blocks = grey[: rows * side, : columns * side].reshape(rows, side, columns, side)
    return np.floor(blocks.mean((1, 3)) + 0.5)


def blurred(image, taps, sigma):
    weights = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
    for _ in range(2):
        padded = np.pad(image, [(taps // 2,) * 2] + [(0, 0)] * (image.ndim - 1), "reflect")
        image = sum(w * padded[i : i + len(image)] for i, w in enumerate(weights / weights.sum()))
        image = image.swapaxes(0, 1)
    return image


def least_squares(moments, prior, u, v):
    xx, xy, yy, xt, yt = moments.transpose(2, 0, 1)
    xx, yy, xt, yt = xx + prior, yy + prior, prior * u - xt, prior * v - yt
    return (yy * xt - xy * yt) / (xx * yy - xy**2), (xx * yt - xy * xt) / (xx * yy - xy**2)


def advect(displacement, flow):
    """How far what is now in each cell of 8x8 pixels has come, given that of one step before."""
    (rows, columns, _), (y, x) = flow.shape, np.indices(flow.shape[:2])
    x, y = (x - flow[..., 0] / 8).clip(0, columns - 1), (y - flow[..., 1] / 8).clip(0, rows - 1)
    left, top, across, down = x.astype(int), y.astype(int), x[..., None] % 1, y[..., None] % 1
    right, bottom = np.minimum(left + 1, columns - 1), np.minimum(top + 1, rows - 1)
    upper, lower = (
        displacement[row, left] * (1 - across) + displacement[row, right] * across
        for row in (top, bottom)
    )
    return upper * (1 - down) + lower * down + flow


def origins(displacement):
    (rows, columns, _), (y, x) = displacement.shape, np.indices(displacement.shape[:2])
    near, wide, here = displacement[..., :2] / 8, displacement[..., 2:] / 8, np.dstack([x, y])
    there = (here - near + 0.5).astype(np.int64).clip(0, (columns - 1, rows - 1))
    motion = np.dstack([near + there - here, near, wide - near]).astype("f")
    return {"source": there[..., 1] * columns + there[..., 0], "motion": motion}


def boxes(model, threshold):
    """Rows of x1, y1, x2, y2 in the sensor's pixels, score and class, by falling score."""
    manifest, raw = model.manifest, model.head("detection")[0]
    facts, (spec,) = (
        manifest["postprocessing"],
        [s for s in manifest["specs"] if s["task"] == "detection"],
    )
    cells, stride = [], facts["head_stride"] * manifest["preprocessing"]["scale"]
    for level in range(facts["candidate_levels"]):
        rows, columns = (-(-side // 2**level) for side in facts["head_grid"])
        cells += [(x, y, stride * 2**level) for y in range(rows) for x in range(columns)]
    place, side = np.split(np.array(cells), [2], axis=1)
    centre, half = (place + raw[:, :2]) * side, np.exp(raw[:, 2:4]) * side / 2
    corners, chances = np.hstack([centre - half, centre + half]), 1 / (1 + np.exp(-raw[:, 4:]))
    scores, classes = chances[:, 0] * chances[:, 1:].max(1), chances[:, 1:].argmax(1)
    areas, standing, found = 4 * half.prod(1), scores >= threshold, []
    for i in np.argsort(-scores, kind="stable"):
        if standing[i]:
            sides = np.minimum(corners[i, 2:], corners[:, 2:]) - np.maximum(
                corners[i, :2], corners[:, :2]
            )
            shared = sides.clip(0).prod(1) * (classes == classes[i])
            iou = shared / (areas[i] + areas - shared)
            standing &= iou <= spec["nms_iou"]
            votes = ((iou > 0.5) & (scores >= 0.05) & facts["boxes_vote"]) * scores**2
            votes[i] = scores[i] ** 2
            box = (votes @ corners / votes.sum()).clip(0, manifest["preprocessing"]["sensor"] * 2)
            found += [[*box, scores[i], classes[i]]] if (box[2:] > box[:2]).all() else []
    return np.reshape(found, (-1, 6))


if __name__ == "__main__":
    driven = Model(sys.argv[1])
    print(errors := driven.reference_errors())
    sys.exit(not all(e <= driven.manifest["reference"]["tolerance"] for e in errors.values()))
