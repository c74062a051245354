# More of everything than `quick`, for models to keep.
scenes: {train: 700, validation: 160, gate: 40, test: 120}
# Sleeves and hems that were never pressed hang open, and nearly all real shirts have a bottom hem.
garments:
  seam_spring: [0, 1]
  square: {share: 0.15, side_m: [0.25, 0.6]}
  rectangle: {share: 0.22}
  trousers: {share: 0.46, shorts_share: 0.5}
  shirt: {long_sleeve_share: 0.4, hood_share: 0.1, bottom_hem_share: 0.85}
states:
  shares: {hanging: 0.42, held: 0.08, flat: 0.19, moved: 0.1, pinned: 0.03, heap: 0.05, folded: 0.13}
  keypoint_share: 0.4
  from_heap_share: 0.5
render: {renderer: rasteriser, distractor_share: 0.35}
backdrops: {train: 60, test: 40}
descriptors: {start_from: shipped, precision: {locate: 0.9}, train: {steps: 1200, batch_size: 6}}
pinches: {scenes: 200, held_out: 12, rotations: 20}
affordance: {steps: 2500, learning_rate: 0.001}
touches: {scenes: 900}
touch: {steps: 8000}
collect: {shirts: {train: 48, validation: 2, gate: 10, test: 32}, grasps_per_shirt: 25}
finetune: {train: {steps: 300}}
session: {trials: 20}
language: {enabled: true}
