# Two UR5es that are bolted to the table, with an overhead camera and no tactile sensors.
# The hang and fold heights are derived from the arms' reach: `foldline doctor --station FILE` prints them.
format: foldline.station/1
name: table-ur5e
kind: simulated
left: {model: ur5e, base_m: [-0.75, 0.0, 0.0], yaw_deg: 180}
right: {model: ur5e, base_m: [0.75, 0.0, 0.0], yaw_deg: 0}
gels: false
jaws: {flange_to_pads_m: 0.15, sensor_width_m: 0.027, sensor_thickness_m: 0.02}
camera: {eye_m: [0.0, -0.5, 1.5], target_m: [0.0, 0.0, 0.2], focal_px: 459, size_px: [960, 540]}
table_half_size_m: [0.9, 0.7]
