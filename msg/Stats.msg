# A node's rates, latency and losses. It is published ten times per second.

std_msgs/Header header
string model
bool warming_up

# These are averages over the last second.
float64 event_rate  # events/s
float64 output_rate  # results/s
float64 load  # share of the time that the worker was busy

# Latency runs from a packet's arrival to the last result that it completes, on a steady clock.
# The figures cover the last 2000 packets that completed a result.
float64 latency_median_ms
float64 latency_p99_ms
float64 latency_max_ms

float64 backlog_ms  # how long the oldest unfinished message has waited
int64 clock_offset_ns  # add this to a time on the camera's clock to get its stamp
uint64 peak_memory_bytes

# Totals since the node was configured.
uint64 messages  # event messages
uint64 events
uint64 frames
uint64 frames_used  # given to the model
uint64 steps
uint64 empty_windows
uint64 outputs
uint64 filtered_events  # removed by the noise filter

# Totals of faults. All are zero for a clean stream.
uint64 resets  # after a jump in event time, a change of the sensor's size, or ~/reset
uint64 bad_messages  # could not be decoded
uint64 lost_packets  # gaps in the driver's or the middleware's sequence numbers
uint64 lost_frames  # gaps in the middleware's sequence numbers
uint64 delayed_packets  # reached the driver over 100 ms later than usual, as when it stalls
uint64 clock_jumps  # the host's clock stepped against the camera's, and the stamps followed
uint64 repeated_packets
uint64 outside_events  # their coordinates were outside the sensor
uint64 stray_events  # far from the time of their neighbours, and dropped
uint64 late_events  # up to 10 ms late, and added to the open window
uint64 late_frames  # arrived after the model had passed their time
uint64 unclocked_frames  # placed by arrival, as their stamps fit no clock
uint64 skipped_outputs  # overload: steps for which no result was computed
uint64 widened_windows  # overload: windows of 10 ms instead of 5 ms
uint64 dropped_events  # overload, or so late that frames had closed their windows
uint64 dropped_messages  # unread: far too late, or past the queue's memory cap
uint64 withheld_outputs  # too many events were missing to trust them
uint64 non_finite_outputs  # held NaN or infinity; never published, and the model is reset
