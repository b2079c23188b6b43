"""What the commands' help says about recordings. It is apart from the readers, to load at once."""

FORMATS = (
    "a ROS 2 bag (folder, .mcap, .db3), "
    "or a .bag, .aedat4, .aedat, .raw, .dat, .h5, .hdf5, .npy, .npz, .txt, .csv or .tsv file"
)
UNITS_NS = {"s": 1_000_000_000, "ms": 1_000_000, "us": 1000, "ns": 1}
STORAGES = ("mcap", "sqlite3")
"""The storages in which a bag can be written, as ``ros2 bag`` names them, the default first."""
