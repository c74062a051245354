"""This package generates garment textures procedurally: fabric designs, seams, hems and trims."""
