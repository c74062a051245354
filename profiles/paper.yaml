# The data sizes of the in-air manipulation paper. Meant for many cores and a GPU.
scenes: {train: 1500, validation: 100, gate: 100, test: 100}
garments:
  thickness_m: [0.0004, 0.0004]
  shirt:
    sleeveless_share: 0.0
    ribbed_share: 0.0
    cap_sleeve_share: 0.0
    raglan_share: 0.0
    dropped_shoulder_share: 0.0
    fitted_share: 0.0
    cropped_share: 0.0
    child_share: 0.0
    hood_share: 0.0
    turtleneck_share: 0.0
    buttons_share: 0.0
    zip_share: 0.0
  square: {share: 0.0}
states:
  shares: {hanging: 0.667, held: 0.0, flat: 0.0, moved: 0.333, pinned: 0.0, heap: 0.0}
  keypoint_share: 0.0
  regrasp_share: 0.0
  one_layer_share: 0.0
render: {samples: 64}
backdrops: {train: 200, test: 40}
descriptors: {backbone: {kind: resnet34}, image_px: 532, size: 16, sigma_m: 0.02, region_weight: 0.0, train: {steps: 10000}}
pinches: {scenes: 300, rotations: 12}
affordance: {start_from: "", steps: 10000, learning_rate: 0.002}
touches: {scenes: 1500}
touch: {steps: 10000}
collect: {shirts: {train: 340, validation: 20, gate: 20, test: 20}, grasps_per_shirt: 25}
finetune: {train: {steps: 3000}}
session: {trials: 10}
# The model of the BiFold paper. It gives no number of steps.
language:
  enabled: true
  episodes: {train: 3000, validation: 100, test: 300}
demonstrations: {photo_px: 360, samples: 64}
language_model:
  towers: {name: google/siglip-base-patch16-384, frozen_layers: 0, adapted_layers: 12}
  fusion: {width: 768, layers: 8, heads: 16, text_layers: 0, keyframe_pooling: 1, images_read_text: true}
  instructions: 1
  sigma_px: 5.0
  adapt: {steps: 1, learning_rate: 0.0001, weight_decay: 0.0}
  shared: {steps: 1, learning_rate: 0.0001, weight_decay: 0.0}
  variant: {steps: 50000, batch_size: 2, learning_rate: 0.0001, weight_decay: 0.0}
