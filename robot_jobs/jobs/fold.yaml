# What to do on a cell. The station's path is relative to this file.
format: foldline.job/1
task: fold
station: ../stations/simulated.yaml
first_seed: 100
trials: 1
