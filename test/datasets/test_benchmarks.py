"""The HMNet paper's datasets, on small files in their layouts."""

import numpy as np
import pytest
from dataset_writers import LABELS_MS, LAYOUTS, dsec
from support import events_of, frames_of, same_items

from hmnet_ros.cli.main import main
from hmnet_ros.datasets import find_dataset
from hmnet_ros.events import MS, Events


def test_dsec_is_cut_to_its_labels_and_its_frames_are_rgb(tmp_path):
    items = list(find_dataset(dsec(tmp_path)).sequences[0].items(True, 0))
    assert events_of(items).y.max() == 439
    assert [(f.pixels.shape, f.pixels[0, 0].tolist()) for f in frames_of(items)] == [
        ((440, 640, 3), [3, 2, 1])
    ] * 5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: ["\ufeff", *(f"{line};\r" for line in lines), " "], ""),
        (lambda lines: lines[:-1], "4 times for 5 images"),
        (lambda lines: lines[::-1], "do not rise"),
        (lambda lines: LABELS_MS.astype(str), "lie outside its events"),
    ],
)
def test_label_times_are_read_as_saved_or_refused_with_the_cause(change, cause, tmp_path, capsys):
    folder = dsec(tmp_path)
    (table,) = folder.glob("*/*.txt")
    table.write_text("\n".join(change(table.read_text().split())), "utf-8")
    assert main(["eval", f"--dataset={folder}", "--model=seg-nano"]) == bool(cause)
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_sequence_can_be_read_from_any_time_on(name, tmp_path):
    (sequence,) = find_dataset(LAYOUTS[name](tmp_path)).sequences
    from_ns = sequence.start_ns + 777 * MS

    def late(items):
        return [
            i[i.t_ns >= from_ns] if isinstance(i, Events) else i
            for i in items
            if np.max(i.t_ns) >= from_ns
        ]

    part = list(sequence.items(True, from_ns))
    assert same_items(late(part), late(sequence.items(True, 0)))
    assert events_of(part).t_ns[0] > from_ns - 300 * MS
