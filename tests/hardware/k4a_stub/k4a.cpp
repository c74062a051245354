// A stub of libk4a with one camera. It has the SDK's timing: a blocking wait, latency, and a queue of captures.
// Every depth pixel holds the time of its exposure in milliseconds, modulo 65536.
#include <k4a/k4a.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

using namespace std::chrono;

struct StubDevice {
  steady_clock::time_point next_exposure;
};
struct StubCapture {
  steady_clock::time_point exposure, arrival;
};
struct StubImage {
  k4a_image_format_t format;
  int width, height;
  std::vector<uint8_t> buffer;
  StubCapture timing;
};
struct StubTransformation {};

static constexpr auto FRAME_INTERVAL = nanoseconds(1s) / 30;
static constexpr int QUEUE_LENGTH = 7;
static constexpr char SERIAL[] = "rehearsal";
static constexpr int COLOR_1080P = 2, NFOV_UNBINNED = 2;

template <typename Pixel> static void fill_image(k4a_image_t image, Pixel value) {
  std::fill_n(reinterpret_cast<Pixel *>(image->buffer.data()), image->width * image->height, value);
}

extern "C" {
// Tests set these through ctypes: the time from exposure to the system timestamp, and from there to the queue.
int stub_transfer_latency_ms = 68;
int stub_processing_latency_ms = 0;
int stub_is_frozen = 0;
int stub_open_device_count = 0;

k4a_result_t k4a_device_open(uint32_t index, k4a_device_t *device) {
  if (index != 0 || stub_open_device_count > 0) return K4A_RESULT_FAILED;
  stub_open_device_count++;
  *device = new StubDevice;
  return K4A_RESULT_SUCCEEDED;
}

void k4a_device_close(k4a_device_t device) {
  stub_open_device_count--;
  delete device;
}

k4a_buffer_result_t k4a_device_get_serialnum(k4a_device_t, char *serial, size_t *size) {
  *size = sizeof SERIAL;
  if (serial == nullptr) return K4A_BUFFER_RESULT_TOO_SMALL;
  std::memcpy(serial, SERIAL, sizeof SERIAL);
  return K4A_BUFFER_RESULT_SUCCEEDED;
}

k4a_result_t k4a_device_get_calibration(k4a_device_t, k4a_depth_mode_t, k4a_color_resolution_t,
                                        k4a_calibration_t *calibration) {
  *calibration = {};
  // cx, cy, fx and fy. The distortion coefficients that follow are zero.
  calibration->color_camera_calibration.intrinsics = {14, {{959.5, 539.5, 918, 918}}};
  return K4A_RESULT_SUCCEEDED;
}

k4a_result_t k4a_device_start_cameras(k4a_device_t device, const k4a_device_configuration_t *configuration) {
  device->next_exposure = steady_clock::now();
  bool is_supported = configuration->color_format == K4A_IMAGE_FORMAT_COLOR_BGRA32 &&
                      configuration->color_resolution == COLOR_1080P && configuration->depth_mode == NFOV_UNBINNED;
  return is_supported ? K4A_RESULT_SUCCEEDED : K4A_RESULT_FAILED;
}

void k4a_device_stop_cameras(k4a_device_t) {}
k4a_result_t k4a_device_start_imu(k4a_device_t) { return K4A_RESULT_SUCCEEDED; }
void k4a_device_stop_imu(k4a_device_t) {}

k4a_wait_result_t k4a_device_get_capture(k4a_device_t device, k4a_capture_t *capture, int32_t timeout_ms) {
  auto deadline = steady_clock::now() + milliseconds(timeout_ms);
  while (stub_is_frozen) {
    if (timeout_ms >= 0 && steady_clock::now() > deadline) return K4A_WAIT_RESULT_TIMEOUT;
    std::this_thread::sleep_for(1ms);
  }
  auto latency = milliseconds(stub_transfer_latency_ms + stub_processing_latency_ms);
  // A full queue drops its oldest capture.
  while (device->next_exposure + latency + QUEUE_LENGTH * FRAME_INTERVAL < steady_clock::now()) {
    device->next_exposure += FRAME_INTERVAL;
  }
  auto exposure = device->next_exposure;
  device->next_exposure += FRAME_INTERVAL;
  std::this_thread::sleep_until(exposure + latency);
  *capture = new StubCapture{exposure, exposure + milliseconds(stub_transfer_latency_ms)};
  return K4A_WAIT_RESULT_SUCCEEDED;
}

k4a_result_t k4a_capture_create(k4a_capture_t *capture) {
  *capture = new StubCapture;
  return K4A_RESULT_SUCCEEDED;
}

void k4a_capture_release(k4a_capture_t capture) { delete capture; }

k4a_image_t k4a_capture_get_color_image(k4a_capture_t capture) {
  k4a_image_t image;
  k4a_image_create(K4A_IMAGE_FORMAT_COLOR_BGRA32, 1920, 1080, 1920 * 4, &image);
  image->timing = *capture;
  struct Bgra { uint8_t blue, green, red, alpha; };
  fill_image(image, Bgra{10, 20, 30, 255});
  return image;
}

k4a_image_t k4a_capture_get_depth_image(k4a_capture_t capture) {
  k4a_image_t image;
  k4a_image_create(K4A_IMAGE_FORMAT_DEPTH16, 640, 576, 640 * 2, &image);
  image->timing = *capture;
  fill_image<uint16_t>(image, ceil<milliseconds>(capture->exposure.time_since_epoch()).count());
  return image;
}

k4a_result_t k4a_image_create(k4a_image_format_t format, int width, int height, int stride, k4a_image_t *image) {
  *image = new StubImage{format, width, height, std::vector<uint8_t>(height * stride), {}};
  return K4A_RESULT_SUCCEEDED;
}

k4a_result_t k4a_image_create_from_buffer(k4a_image_format_t format, int width, int height, int, uint8_t *buffer,
                                          size_t size, void *, void *, k4a_image_t *image) {
  *image = new StubImage{format, width, height, std::vector<uint8_t>(buffer, buffer + size), {}};
  return K4A_RESULT_SUCCEEDED;
}

void k4a_image_release(k4a_image_t image) { delete image; }
uint8_t *k4a_image_get_buffer(k4a_image_t image) { return image->buffer.data(); }
size_t k4a_image_get_size(k4a_image_t image) { return image->buffer.size(); }
k4a_image_format_t k4a_image_get_format(k4a_image_t image) { return image->format; }
int k4a_image_get_width_pixels(k4a_image_t image) { return image->width; }
int k4a_image_get_height_pixels(k4a_image_t image) { return image->height; }

uint64_t k4a_image_get_device_timestamp_usec(k4a_image_t image) {
  return duration_cast<microseconds>(image->timing.exposure.time_since_epoch()).count();
}

uint64_t k4a_image_get_system_timestamp_nsec(k4a_image_t image) {
  return nanoseconds(image->timing.arrival.time_since_epoch()).count();
}

k4a_transformation_t k4a_transformation_create(const k4a_calibration_t *) { return new StubTransformation; }
void k4a_transformation_destroy(k4a_transformation_t transformation) { delete transformation; }

k4a_result_t k4a_transformation_depth_image_to_color_camera(k4a_transformation_t, k4a_image_t depth,
                                                            k4a_image_t transformed) {
  fill_image(transformed, *reinterpret_cast<uint16_t *>(depth->buffer.data()));
  return K4A_RESULT_SUCCEEDED;
}
}
