"""This package contains the instruction parser and the model that predicts a fold's pick and place points."""
