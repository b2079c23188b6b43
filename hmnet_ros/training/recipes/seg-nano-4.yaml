# seg-nano, stage 4 of 7: trains a wider neck and head on the same memories.
# Give the model of seg-nano-3 as --start-from.
task: segmentation
readout: 64
class_balance: 0.15
furniture: 12
rig: drive
lens: 0.75
replays: 4
full_size_share: 0.35
iterations: 5000
batch: 16
learning_rate: 0.004
precision: bfloat16
