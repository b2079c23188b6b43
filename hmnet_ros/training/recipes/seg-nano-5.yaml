# seg-nano, stage 5 of 7: adds the frame detail branch, and trains it alone on single frames.
# Give the model of seg-nano-4 as --start-from.
task: segmentation
stills: true
class_balance: 0.15
furniture: 12
rig: drive
lens: 0.75
replays: 6
full_size_share: 0.2
iterations: 26000
batch: 32
learning_rate: 0.004
precision: bfloat16
