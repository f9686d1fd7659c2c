# The configuration that the ledger was written under. The backend is scripted, and the price made up.
name: fixture
data_dir: data
retention: 36500d

models:
  careful:
    backends: [{url: "${ENGINE_1}", name: gpu-1, engine: vllm, model: sim, reports_cache: true}]
    price: {input: 1, cached_input: 0.1, output: 2}
  eager:
    backends: [{url: "${ENGINE_1}", name: gpu-1, engine: vllm, model: sim, reports_cache: true}]
    price: {input: 1, cached_input: 0.1, output: 2}
    standardize: auto

teams:
  support:
    keys: [fixture-support]
