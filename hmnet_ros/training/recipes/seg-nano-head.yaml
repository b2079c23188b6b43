# Trains the layers with which the memories correct nano's segmentation, on streams.
# Give --dataset, and the model of seg-nano-decoder as --start-from.
task: segmentation
freeze_detail: true
keep_heads: true
generated_share: 0.6
share_without_frames: 0.3
full_size_share: 0.2
replays: 5
furniture: 8
queue_share: 0.15
class_balance: 0.3
batch: 8
learning_rate: 3e-3
iterations: 300
