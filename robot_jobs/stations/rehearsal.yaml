# The simulated cell behind the real drivers. Copy this file to describe a real cell: docs/real-cell.md says how.
format: foldline.station/1
name: rehearsal
kind: real
# With `false`, emulators answer at the addresses below, which must be loopback ones.
physical: false
left: {model: ur5, base_m: [-0.7, 0.0, 0.6], yaw_deg: 180}
right: {model: ur5, base_m: [0.7, 0.0, 0.6], yaw_deg: 0}
jaws: {opening_m: 0.05, pad_width_m: 0.024, pad_length_m: 0.032, flange_to_pads_m: 0.18}
camera: {eye_m: [0.0, -1.15, 0.95], target_m: [0.0, 0.0, 0.42], focal_px: 459, size_px: [960, 540]}
table_half_size_m: [0.9, 0.7]
hang_height_m: 0.95
peg: {base_m: [0.0, 0.7, 0.82], bend_m: [0.0, 0.3, 0.82], tip_m: [0.0, 0.25, 0.92], radius_m: 0.012}
limits: {tool_speed_m_s: 0.5, joint_speed_rad_s: 2.5, table_clearance_m: 0.002, arm_clearance_m: 0.02}
devices:
  calibration: ../calibrations/rehearsal
  camera: {driver: kinect}
  left:
    arm: {driver: ur, host: 127.0.0.2, payload_kg: 1.2, payload_centre_m: [0.0, 0.0, 0.06]}
    gripper: {driver: robotiq, host: 127.0.0.2}
    gel: {driver: mjpeg, url: "http://127.0.0.2:8080/?action=stream"}
  right:
    arm: {driver: ur, host: 127.0.0.3, payload_kg: 1.5, payload_centre_m: [0.0, 0.0, 0.06]}
    gripper: {driver: wsg, host: 127.0.0.3, port: 11000}
    gel: {driver: mjpeg, url: "http://127.0.0.3:8080/?action=stream"}
