# The smallest run that still takes every stage through its real work. For tests.
scenes: {train: 4, validation: 1, gate: 2, test: 2}
garments: {spacing_m: 0.028}
render: {cameras: 2, samples: 1}
backdrops: {train: 1, test: 1}
descriptors: {backbone: {frozen_blocks: 11}, image_px: 112, train: {steps: 30, batch_size: 4}}
adapt: {train: {steps: 4, batch_size: 2}}
adapt_touch: {steps: 20, batch_size: 8}
pinches: {scenes: 1, rotations: 2, sweeps: 2}
affordance: {steps: 20, batch_size: 4}
touch: {steps: 100, batch_size: 12}
collect: {shirts: {train: 1, validation: 1, gate: 1, test: 1}, grasps_per_shirt: 2}
finetune: {train: {steps: 5, batch_size: 2}}
gate: {trials: 1}
policy: {time_limit_s: 8}
session: {trials: 1}
language:
  enabled: true
  episodes: {train: 2, validation: 1, test: 1, drooping: 1}
  trials: 1
demonstrations: {garments: {spacing_m: 0.028}, photo_px: 100, samples: 1}
language_model:
  towers: {frozen_layers: 1}
  fusion: {width: 32, layers: 1, heads: 2, text_layers: 1}
  copies: 1
  sentences: 40
  instructions: 2
  adapt: {steps: 2, batch_size: 2}
  shared: {steps: 40, batch_size: 2, learning_rate: 0.01}
  variant: {steps: 2, batch_size: 2}
