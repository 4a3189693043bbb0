# All of Beamload's sources, transforms and sinks. The first entry only imports the provider that the second one uses.
- type: python
  config: {}
  transforms:
    BeamloadProvider: pipelines.beam_yaml.provider.BeamloadProvider
- type: beamload
  config: {}
  transforms: {}
