# seg-nano, stage 6 of 7: teaches the head to read the frame detail.
# Give the model of seg-nano-5 as --start-from.
task: segmentation
freeze_detail: true
class_balance: 0.1
furniture: 10
share_without_frames: 0.25
rig: drive
lens: 0.75
replays: 4
full_size_share: 0.35
iterations: 4500
batch: 16
learning_rate: 0.003
precision: bfloat16
