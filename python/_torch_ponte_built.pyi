# The build writes this module.
TORCH_VERSION: str
