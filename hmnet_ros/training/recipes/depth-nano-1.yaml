# depth-nano, stage 1 of 2: turns a segmenter into a depth model.
# Give the model of seg-nano-4 as --start-from.
# The bundled model had depth clamped to its range in this stage, which sky_weight: 1 resembles.
task: depth
sky_weight: 1
rig: drive
lens: 0.75
replays: 4
full_size_share: 0.8
iterations: 2000
batch: 16
learning_rate: 0.003
precision: bfloat16
