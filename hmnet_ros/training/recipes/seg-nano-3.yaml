# seg-nano, stage 3 of 7: fine-tunes on whole sensors and more natural scenes.
# Give the model of seg-nano-2 as --start-from.
task: segmentation
class_balance: 0.1
furniture: 8
rig: drive
lens: 0.75
replays: 3
full_size_share: 0.7
iterations: 1400
batch: 16
learning_rate: 0.002
precision: bfloat16
