# Adapts the bundled detector to one camera, in minutes on a CPU.
start_from: det-nano
iterations: 300
batch: 4
learning_rate: 1e-3
zoom: 1.6
segments: 2
freeze_norm: true
# Without these, it would forget whatever the recording does not show.
generated_share: 0.5
freeze_encoder: true
