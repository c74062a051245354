# What `foldline ablate` runs in: the release's garments, and a small budget for each experiment.
extends: release
scenes: {train: 200, validation: 6, gate: 1, test: 40}
backdrops: {train: 60, test: 4}
descriptors: {image_px: 168, train: {steps: 250}}
collect: {shirts: {train: 1, validation: 1, gate: 1, test: 1}}
language: {enabled: false}
