# yaml-language-server: $schema=tidegate.schema.json

# What all pipelines in this folder share.
pools:
  default: 4 # how many jobs run at once
