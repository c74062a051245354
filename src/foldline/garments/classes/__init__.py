"""Each module defines one garment class, as a `GarmentClass` whose name is the module's name in upper case."""
