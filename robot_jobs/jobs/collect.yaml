# What the `collect` flow does. The station's path is relative to this file.
format: foldline.job/1
task: collect
station: ../stations/simulated.yaml
grasps: 500
per_shirt: 25
sampling: uniform
