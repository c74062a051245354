# Every setting of the pipeline. These values are the `quick` profile; docs/pipeline.md explains each.
seed: 0
station: robot_jobs/stations/simulated.yaml
cluster: null

# One garment and one cloth state for each scene.
scenes: {train: 260, validation: 20, gate: 10, test: 24}

garments:
  spacing_m: 0.017
  fabrics:
    jersey:
      shares: {shirt: 0.6, trousers: 0.1, square: 0.2}
      density_kg_m2: [0.14, 0.24]
      bending_length_m: [0.011, 0.02]
      friction: [0.45, 0.75]
      bulk_density_kg_m3: [300, 400]
    woven:
      shares: {shirt: 0.2, trousers: 0.25, square: 0.5, rectangle: 0.3}
      density_kg_m2: [0.1, 0.24]
      bending_length_m: [0.015, 0.028]
      friction: [0.35, 0.6]
      bulk_density_kg_m3: [400, 550]
    fleece:
      shares: {shirt: 0.2, trousers: 0.2}
      density_kg_m2: [0.25, 0.42]
      bending_length_m: [0.017, 0.028]
      friction: [0.55, 0.85]
      bulk_density_kg_m3: [200, 280]
    denim:
      shares: {trousers: 0.45}
      density_kg_m2: [0.3, 0.48]
      bending_length_m: [0.021, 0.028]
      friction: [0.4, 0.65]
      bulk_density_kg_m3: [450, 550]
    terry:
      shares: {square: 0.3, rectangle: 0.7}
      density_kg_m2: [0.3, 0.55]
      bending_length_m: [0.018, 0.028]
      friction: [0.6, 0.9]
      bulk_density_kg_m3: [190, 250]
  # A range for either of these replaces `fabrics` with the in-air manipulation paper's scale.
  thickness_m: null
  stiffness: null
  damping: [5, 7]
  seam_spring: [0, 0]
  shirt:
    share: 1.0
    sleeveless_share: 0.06
    long_sleeve_share: 0.35
    ribbed_share: 0.5
    cap_sleeve_share: 0.22
    raglan_share: 0.12
    dropped_shoulder_share: 0.2
    fitted_share: 0.22
    cropped_share: 0.08
    child_share: 0.12
    hood_share: 0.07
    turtleneck_share: 0.04
    v_neck_share: 0.2
    collar_hem_share: 0.8
    bottom_hem_share: 0.3
    buttons_share: 0.07
    zip_share: 0.05
  square: {share: 0.1, side_m: [0.3, 0.6]}
  rectangle: {share: 0.0, width_m: [0.3, 0.5], length_m: [0.55, 0.8]}
  trousers: {share: 0.0, shorts_share: 0.2, slim_share: 0.35, wide_share: 0.25, child_share: 0.12}

# Measured garments in robot_jobs/garments/, and the fraction of the scenes of these splits that have one of them.
garment_files: {paths: [], share: 0.2, splits: [train]}

states:
  solver: foldline
  shares: {hanging: 0.6, held: 0.1, flat: 0.05, moved: 0.1, pinned: 0.05, heap: 0.1, folded: 0.0}
  keypoint_share: 0.5
  regrasp_share: 0.15
  from_heap_share: 0.0
  one_layer_share: 0.4
  max_crossed_share: {foldline: 0.005, blender: 0.03}

render:
  renderer: blender
  cameras: 3
  samples: 3
  crop: true
  cut_off_share: 0.12
  seams: true
  distractor_share: 0.0

# Rooms without a garment.
backdrops: {train: 60, test: 10}

descriptors:
  backbone: {kind: dinov2, name: "", revision: main, frozen_blocks: 6}
  start_from: ""
  input: colour
  scenes: combined
  image_px: 252
  occlusion_share: 0.3
  loss: distributional
  symmetric: true
  size: 32
  sigma_m: 0.03
  region_weight: 1.0
  balance: 0.5
  precision: {match: 0.95, locate: 0.95}
  train: {steps: 400, batch_size: 8, learning_rate: 0.001, weight_decay: 0.05}

adapt:
  finetune: true
  held_out_share: 0.4
  consistency_weight: 1.0
  precision: 0.95
  train: {steps: 100, batch_size: 4, learning_rate: 0.0002, weight_decay: 0.0}

adapt_touch: {steps: 300, batch_size: 32, learning_rate: 0.001, weight_decay: 0.05}

pinches:
  scenes: 6
  held_out: 1
  rotations: 10
  sweeps: 8

touches:
  scenes: 80
  per_class: 4
  close_calls: 6

affordance: {start_from: shipped, steps: 80, batch_size: 12, learning_rate: 0.0003, weight_decay: 0.05}

touch: {start_from: "", steps: 500, batch_size: 32, learning_rate: 0.004, weight_decay: 0.05}

collect:
  shirts: {train: 6, validation: 1, gate: 3, test: 2}
  grasps_per_shirt: 10

finetune:
  neighbourhood_sigma_cells: 1.0
  smoothness_weight: 0.05
  consistency_weight: 0.1
  train: {steps: 60, batch_size: 16, learning_rate: 0.0005, weight_decay: 0.01}

# docs/instructions.md explains these. They are the shipped model's.
language:
  enabled: false
  episodes: {train: 420, validation: 25, test: 60, drooping: 80}
  trials: 50

demonstrations:
  garments: {spacing_m: 0.017}
  hands: {routine_share: 0.65, imprecision_m: 0.005, sloppy_share: 0.15, fumble_share: 0.1, corrected_share: 0.5}
  station_share: 0.45
  photo_px: 210
  samples: 2

language_model:
  towers: {name: google/siglip-base-patch16-224, revision: main, frozen_layers: 5, adapted_layers: 1, rank: 8, alpha: 32}
  fusion: {width: 128, layers: 3, heads: 4, text_layers: 2, keyframe_pooling: 2, images_read_text: false}
  copies: 2
  sentences: 8000
  instructions: 6
  sigma_px: 7.0
  adapt: {steps: 200, batch_size: 8, learning_rate: 0.0015, weight_decay: 0.05}
  shared: {steps: 3400, batch_size: 8, learning_rate: 0.0015, weight_decay: 0.05}
  variant: {steps: 500, batch_size: 8, learning_rate: 0.0005, weight_decay: 0.05}

gate:
  confidence: 0.95
  loss_confidence: 0.85
  trials: 4

policy:
  plain: false
  in_air: false
  confidence_threshold: 0.23
  keypoint_threshold: 0.5
  hold_threshold: 0.14
  pair_tolerance_m: 0.048
  affordance_threshold: 0.3
  tension_shear_px: 1.5
  tension_force_n: 3.0
  settle_s: 0.5
  steady_s: 1.0
  air_time_limit_s: 45
  time_limit_s: 240

session:
  first_seed: 0
  trials: 2

# docs/operating.md explains these.
operations:
  schedules: {collect: "0 22 * * *", retrain: "30 * * * *", deploy: null, demonstrations: "*/15 * * * *"}
  collect_job: robot_jobs/jobs/collect.yaml
  deploy_job: robot_jobs/jobs/fold.yaml
  least_new_grasps: 200
  max_late_s: 600
  patience_s: 3600
  watched_grasps: 40
  pausing_fall: 0.2
  notify: null
