# The chosen target in one frame.

uint8 WAITING=0  # no target has been chosen
uint8 TRACKING=1
uint8 LOST=2

std_msgs/Header header
uint8 state
uint32 target  # counts the targets that were started, from 1
float64 score  # from 0 to 1
float64[4] box  # x1, y1, x2, y2 in the sensor's pixels; while lost, where it was last seen
