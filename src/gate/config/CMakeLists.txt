linegate_module(config STANDARD 23 USES linegate::relay linegate::onnx linegate::tenants linegate::learn
  linegate::batch linegate::files linegate::protocol linegate::nodes linegate::flow linegate::switch linegate::telemetry)
