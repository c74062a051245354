"""These modules define and validate the contents of params.yaml."""
