// The part of the Azure Kinect SDK's interface that pyk4a needs in order to compile. See ../k4a.cpp.
// Enumerators have the values of pyk4a's Python enums. The structures are not binary-compatible with the SDK's.
#pragma once
#include <stddef.h>
#include <stdint.h>

typedef int k4a_result_t, k4a_wait_result_t, k4a_buffer_result_t, k4a_stream_result_t, k4a_image_format_t,
    k4a_depth_mode_t, k4a_color_resolution_t, k4a_calibration_type_t, k4a_color_control_command_t,
    k4a_color_control_mode_t, k4a_transformation_interpolation_type_t;

enum { K4A_RESULT_SUCCEEDED, K4A_RESULT_FAILED };
enum { K4A_WAIT_RESULT_SUCCEEDED, K4A_WAIT_RESULT_FAILED, K4A_WAIT_RESULT_TIMEOUT };
enum { K4A_BUFFER_RESULT_SUCCEEDED, K4A_BUFFER_RESULT_FAILED, K4A_BUFFER_RESULT_TOO_SMALL };
enum { K4A_STREAM_RESULT_SUCCEEDED };
enum { K4A_CALIBRATION_TYPE_DEPTH, K4A_CALIBRATION_TYPE_COLOR };
enum { K4A_COLOR_CONTROL_EXPOSURE_TIME_ABSOLUTE };
enum { K4A_COLOR_CONTROL_MODE_AUTO, K4A_COLOR_CONTROL_MODE_MANUAL };
enum { K4A_TRANSFORMATION_INTERPOLATION_TYPE_NEAREST, K4A_TRANSFORMATION_INTERPOLATION_TYPE_LINEAR };
enum {
  K4A_IMAGE_FORMAT_COLOR_MJPG,
  K4A_IMAGE_FORMAT_COLOR_NV12,
  K4A_IMAGE_FORMAT_COLOR_YUY2,
  K4A_IMAGE_FORMAT_COLOR_BGRA32,
  K4A_IMAGE_FORMAT_DEPTH16,
  K4A_IMAGE_FORMAT_IR16,
  K4A_IMAGE_FORMAT_CUSTOM8,
  K4A_IMAGE_FORMAT_CUSTOM16,
  K4A_IMAGE_FORMAT_CUSTOM
};

typedef struct StubDevice *k4a_device_t;
typedef struct StubCapture *k4a_capture_t;
typedef struct StubImage *k4a_image_t;
typedef struct StubTransformation *k4a_transformation_t;

struct k4a_float2_t {
  struct { float x, y; } xy;
};
struct k4a_float3_t {
  struct { float x, y, z; } xyz;
};
struct k4a_imu_sample_t {
  float temperature;
  k4a_float3_t acc_sample, gyro_sample;
  uint64_t acc_timestamp_usec, gyro_timestamp_usec;
};
struct k4a_calibration_extrinsics_t {
  float rotation[9], translation[3];
};
struct k4a_calibration_camera_t {
  struct {
    unsigned parameter_count;
    struct { float v[15]; } parameters;
  } intrinsics;
};
struct k4a_calibration_t {
  k4a_calibration_camera_t depth_camera_calibration, color_camera_calibration;
  k4a_calibration_extrinsics_t extrinsics[4][4];
};
// pyk4a writes each field as an int.
struct k4a_device_configuration_t {
  int color_format, color_resolution, depth_mode, camera_fps, synchronized_images_only, depth_delay_off_color_usec,
      wired_sync_mode, subordinate_delay_off_master_usec, disable_streaming_indicator;
};
static const k4a_device_configuration_t K4A_DEVICE_CONFIG_INIT_DISABLE_ALL = {};

extern "C" {
k4a_result_t k4a_device_open(uint32_t index, k4a_device_t *device);
void k4a_device_close(k4a_device_t device);
k4a_buffer_result_t k4a_device_get_serialnum(k4a_device_t device, char *serial, size_t *size);
k4a_result_t k4a_device_get_calibration(k4a_device_t device, k4a_depth_mode_t depth_mode,
                                        k4a_color_resolution_t resolution, k4a_calibration_t *calibration);
k4a_result_t k4a_device_start_cameras(k4a_device_t device, const k4a_device_configuration_t *configuration);
void k4a_device_stop_cameras(k4a_device_t device);
k4a_result_t k4a_device_start_imu(k4a_device_t device);
void k4a_device_stop_imu(k4a_device_t device);
k4a_wait_result_t k4a_device_get_capture(k4a_device_t device, k4a_capture_t *capture, int32_t timeout_ms);

k4a_result_t k4a_capture_create(k4a_capture_t *capture);
void k4a_capture_release(k4a_capture_t capture);
k4a_image_t k4a_capture_get_color_image(k4a_capture_t capture);
k4a_image_t k4a_capture_get_depth_image(k4a_capture_t capture);

k4a_result_t k4a_image_create(k4a_image_format_t format, int width, int height, int stride, k4a_image_t *image);
k4a_result_t k4a_image_create_from_buffer(k4a_image_format_t format, int width, int height, int stride,
                                          uint8_t *buffer, size_t size, void *release_callback, void *context,
                                          k4a_image_t *image);
void k4a_image_release(k4a_image_t image);
uint8_t *k4a_image_get_buffer(k4a_image_t image);
size_t k4a_image_get_size(k4a_image_t image);
k4a_image_format_t k4a_image_get_format(k4a_image_t image);
int k4a_image_get_width_pixels(k4a_image_t image);
int k4a_image_get_height_pixels(k4a_image_t image);
uint64_t k4a_image_get_device_timestamp_usec(k4a_image_t image);
uint64_t k4a_image_get_system_timestamp_nsec(k4a_image_t image);

k4a_transformation_t k4a_transformation_create(const k4a_calibration_t *calibration);
void k4a_transformation_destroy(k4a_transformation_t transformation);
k4a_result_t k4a_transformation_depth_image_to_color_camera(k4a_transformation_t transformation, k4a_image_t depth,
                                                            k4a_image_t transformed);
}

// A function that the driver does not use accepts any arguments and fails.
#define K4A_UNSUPPORTED(name) \
  template <typename... Arguments> int name(Arguments...) { return K4A_RESULT_FAILED; }

inline k4a_image_t k4a_capture_get_ir_image(k4a_capture_t) { return nullptr; }
K4A_UNSUPPORTED(k4a_calibration_2d_to_3d)
K4A_UNSUPPORTED(k4a_calibration_3d_to_2d)
K4A_UNSUPPORTED(k4a_calibration_3d_to_3d)
K4A_UNSUPPORTED(k4a_calibration_get_from_raw)
K4A_UNSUPPORTED(k4a_device_get_color_control)
K4A_UNSUPPORTED(k4a_device_get_color_control_capabilities)
K4A_UNSUPPORTED(k4a_device_get_imu_sample)
K4A_UNSUPPORTED(k4a_device_get_installed_count)
K4A_UNSUPPORTED(k4a_device_get_raw_calibration)
K4A_UNSUPPORTED(k4a_device_get_sync_jack)
K4A_UNSUPPORTED(k4a_device_set_color_control)
K4A_UNSUPPORTED(k4a_image_get_exposure_usec)
K4A_UNSUPPORTED(k4a_image_get_iso_speed)
K4A_UNSUPPORTED(k4a_image_get_white_balance)
K4A_UNSUPPORTED(k4a_transformation_color_image_to_depth_camera)
K4A_UNSUPPORTED(k4a_transformation_depth_image_to_color_camera_custom)
K4A_UNSUPPORTED(k4a_transformation_depth_image_to_point_cloud)
