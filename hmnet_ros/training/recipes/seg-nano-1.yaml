# seg-nano, stage 1 of 7: turns a detector into a segmenter.
# Give as --start-from a detector made by `hmnet train FOLDER --imagery PHOTOS --precision bfloat16`.
task: segmentation
class_balance: 0.4
rig: drive
lens: 0.75
replays: 5
full_size_share: 0.15
iterations: 1500
batch: 16
learning_rate: 0.006
precision: bfloat16
