"""This package contains the policies, which choose the next skill using only the cell's sensors."""
