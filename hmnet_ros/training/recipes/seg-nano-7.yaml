# seg-nano, stage 7 of 7: fine-tunes on whole sensors. Its result is the bundled model.
# Give the model of seg-nano-6 as --start-from.
task: segmentation
freeze_detail: true
class_balance: 0.1
furniture: 4
share_without_frames: 0.35
rig: drive
lens: 0.75
replays: 4
full_size_share: 0.6
iterations: 3400
batch: 16
learning_rate: 0.0015
precision: bfloat16
