# depth-nano, stage 2 of 2: fine-tunes on whole sensors. Its result is the bundled model.
# Give the model of depth-nano-1 as --start-from.
task: depth
sky_weight: 0.05
rig: drive
lens: 0.75
replays: 3
full_size_share: 1
iterations: 900
batch: 16
learning_rate: 0.002
precision: bfloat16
