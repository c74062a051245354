// Playback is not implemented. These declarations only let pyk4a compile.
#pragma once
#include <k4a/k4a.h>

typedef struct StubPlayback *k4a_playback_t;
typedef int k4a_playback_seek_origin_t;
struct k4a_record_configuration_t : k4a_device_configuration_t {
  int color_track_enabled, depth_track_enabled, ir_track_enabled, imu_track_enabled, start_timestamp_offset_usec;
};

K4A_UNSUPPORTED(k4a_playback_close)
K4A_UNSUPPORTED(k4a_playback_get_calibration)
K4A_UNSUPPORTED(k4a_playback_get_next_capture)
K4A_UNSUPPORTED(k4a_playback_get_next_imu_sample)
K4A_UNSUPPORTED(k4a_playback_get_previous_capture)
K4A_UNSUPPORTED(k4a_playback_get_raw_calibration)
K4A_UNSUPPORTED(k4a_playback_get_record_configuration)
K4A_UNSUPPORTED(k4a_playback_get_recording_length_usec)
K4A_UNSUPPORTED(k4a_playback_open)
K4A_UNSUPPORTED(k4a_playback_seek_timestamp)
