# seg-nano, stage 2 of 7: trains on scenes with many poles, signs and fences.
# Give the model of seg-nano-1 as --start-from.
task: segmentation
class_balance: 0.2
furniture: 30
rig: drive
lens: 0.75
replays: 5
full_size_share: 0.1
iterations: 5000
batch: 16
learning_rate: 0.006
precision: bfloat16
