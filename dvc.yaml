# The order of the stages. Each depends on build/code/NAME, the hash of all the code that its script imports.
stages:
  hash_code:
    cmd: python stages/hash_code.py
    always_changed: true
    outs: [build/code]

  check_params:
    cmd: python stages/check_params.py
    deps:
      - build/code/check_params
      - params.yaml
      - robot_jobs/garments
      - ${station}
    outs: [build/params_checked]

  garments:
    cmd: python stages/garments.py
    deps:
      - build/code/garments
      - build/params_checked
      - robot_jobs/garments
    params: [seed, scenes, garments, garment_files]
    outs: [data/garments]

  states:
    cmd: python stages/states.py
    deps:
      - build/code/states
      - data/garments
    params: [seed, scenes, states]
    outs: [data/states, reports/states.json]

  render:
    cmd: python stages/render.py
    deps:
      - build/code/render
      - data/garments
      - data/states
    params: [seed, scenes, render]
    outs: [data/views]

  backdrops:
    cmd: python stages/backdrops.py
    deps:
      - build/code/backdrops
      - build/params_checked
    params: [seed, backdrops]
    outs: [data/backdrops]

  descriptors:
    cmd: python stages/descriptors.py
    deps:
      - build/code/descriptors
      - data/views/train
      - data/views/validation
      - data/garments/train
      - data/garments/validation
      - data/backdrops/train
    params: [seed, descriptors]
    outs: [models/candidates/descriptors, reports/curves/descriptors.csv]

  evaluate_descriptors:
    cmd: python stages/evaluate_descriptors.py
    deps:
      - build/code/evaluate_descriptors
      - models/candidates/descriptors
      - data/views/test
      - data/garments/test
      - data/backdrops/test
    outs: [reports/descriptors]

  pinches:
    cmd: python stages/pinches.py
    deps:
      - build/code/pinches
      - ${station}
      - build/params_checked
    params: [seed, garments, pinches]
    outs: [data/affordance]

  touches:
    cmd: python stages/touches.py
    deps:
      - build/code/touches
      - ${station}
      - data/garments
      - data/states
    params: [seed, touches]
    outs: [data/touches]

  affordance:
    cmd: python stages/affordance.py
    deps:
      - build/code/affordance
      - data/affordance
    params: [seed, affordance]
    outs: [models/affordance_from_labels, reports/curves/affordance.csv]

  touch:
    cmd: python stages/touch.py
    deps:
      - build/code/touch
      - data/touches
    params: [seed, touch]
    outs: [models/candidates/touch, reports/curves/touch.csv]

  collect:
    cmd: python stages/collect.py
    deps:
      - build/code/collect
      - ${station}
      - models/candidates/touch
    params: [seed, garments, collect]
    outs: [data/grasps]

  finetune:
    cmd: python stages/finetune.py
    deps:
      - build/code/finetune
      - ${station}
      - data/grasps
      - data/batches
      - models/affordance_from_labels
      - models/adapted/touch
      - build/champions/affordance
    params: [seed, finetune]
    outs: [models/candidates/affordance, reports/curves/finetune.csv]

  evaluate:
    cmd: python stages/evaluate.py
    deps:
      - build/code/evaluate
      - models/candidates/affordance
      - models/candidates/touch
      - data/touches/test
      - data/affordance/test
      - data/grasps/test
    outs: [reports/metrics.json]

  champions:
    cmd: python stages/champions.py
    always_changed: true
    deps:
      - build/code/champions
      - build/params_checked
    outs: [build/champions, build/gate_history.json, build/labels, build/photos, build/videos]

  adapt:
    cmd: python stages/adapt.py
    deps:
      - build/code/adapt
      - ${station}
      - build/champions/descriptors
      - build/champions/touch
      - build/labels
      - build/photos
    params: [seed, adapt, adapt_touch]
    outs: [models/adapted, reports/adapt.json]

  teach:
    cmd: python stages/teach.py
    deps:
      - build/code/teach
      - build/champions/descriptors
      - build/videos
    outs:
      # Users correct these plans, so DVC must not delete them before a run.
      - data/plans: {persist: true}
      - reports/teach.json

  gate:
    cmd: python stages/gate.py
    deps:
      - build/code/gate
      - ${station}
      - build/champions
      - models/candidates
      - data/views/gate
      - data/garments/gate
      - data/touches/gate
      - data/grasps/gate
      - data/batches
      - models/adapted/touch
    params: [garments, gate, policy]
    outs: [models/winners, reports/verdict.json]

  session:
    cmd: python stages/session.py
    deps:
      - build/code/session
      - ${station}
      - models/winners
    params: [garments, policy, session]
    outs: [reports/session, reports/session.json]

  # These three do nothing unless language.enabled is true.
  episodes:
    cmd: python stages/episodes.py
    deps:
      - build/code/episodes
      - build/params_checked
      - ${station}
    params: [seed, language.enabled, language.episodes, demonstrations]
    outs: [data/episodes]

  language:
    cmd: python stages/language.py
    deps:
      - build/code/language
      - data/episodes/train
      - data/episodes/validation
    params: [seed, language.enabled, language_model]
    outs: [models/instructions, reports/curves/language.csv]

  evaluate_language:
    cmd: python stages/evaluate_language.py
    deps:
      - build/code/evaluate_language
      - ${station}
      - build/champions/descriptors
      - build/champions/touch
      - models/instructions
      - data/episodes/test
    params: [garments, policy, language.enabled, language.trials]
    outs: [reports/language]

  report:
    cmd: python stages/report.py
    deps:
      - build/code/report
      - build/gate_history.json
      - data/views
      - data/backdrops/test
      - data/affordance/test
      - models/candidates
      - reports/states.json
      - reports/curves
      - reports/metrics.json
      - reports/descriptors
      - reports/verdict.json
      - reports/session
      - reports/session.json
      - reports/language
    outs: [reports/report.html]

metrics:
  - reports/states.json
  - reports/descriptors/metrics.json
  - reports/metrics.json
  - reports/session.json
  - reports/language/metrics.json

plots:
  - descriptors loss: {x: step, y: {reports/curves/descriptors.csv: loss}}
  - descriptors validation: {x: step, y: {reports/curves/descriptors.csv: validation}}
  - affordance loss: {x: step, y: {reports/curves/affordance.csv: loss}}
  - affordance validation: {x: step, y: {reports/curves/affordance.csv: validation}}
  - touch loss: {x: step, y: {reports/curves/touch.csv: loss}}
  - touch validation: {x: step, y: {reports/curves/touch.csv: validation}}
  - finetune loss: {x: step, y: {reports/curves/finetune.csv: loss}}
  - finetune validation: {x: step, y: {reports/curves/finetune.csv: validation}}
  - match error: {x: error_px, y: {reports/descriptors/match_error.csv: share}}
