"""This package serves `foldline ui`, a local web page to match pixels, edit plans, label data and browse trials."""
