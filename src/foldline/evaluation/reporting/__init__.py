"""This package contains the HTML report and the analysis figures."""
