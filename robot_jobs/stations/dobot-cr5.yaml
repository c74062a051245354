# Two Dobot CR5s on stands, in simulation. The links are rods between the joints, not the maker's shapes.
# The home, hang and fold poses are derived from the arms' reach: `foldline doctor --station FILE` prints them.
format: foldline.station/1
name: dobot-cr5
kind: simulated
left: {model: cr5, link_radius_m: 0.05, max_joint_speed_rad_s: 3.14, base_m: [-0.7, 0.0, 0.55], yaw_deg: 180}
right: {model: cr5, link_radius_m: 0.05, max_joint_speed_rad_s: 3.14, base_m: [0.7, 0.0, 0.55], yaw_deg: 0}
camera: {eye_m: [0.0, -1.15, 0.95], target_m: [0.0, 0.0, 0.42], focal_px: 459, size_px: [960, 540]}
table_half_size_m: [0.9, 0.7]
peg: {base_m: [0.0, 0.7, 0.82], bend_m: [0.0, 0.3, 0.82], tip_m: [0.0, 0.25, 0.92], radius_m: 0.012}
