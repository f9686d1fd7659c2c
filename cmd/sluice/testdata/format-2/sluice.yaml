# The configuration that the ledgers were written under. The backends are scripted, and the prices made up.
name: fixture
data_dir: data
retention: 36500d

models:
  own:
    backends:
      - {url: "${ENGINE_1}", name: gpu-1, engine: vllm, model: sim, gpu: {type: H100-SXM, count: 1, usd_per_hour: 2.00}}
    price: {input: 1, output: 2}
  hosted:
    backends: [{url: "${ENGINE_2}", name: provider, engine: openai, model: sim}]
    price:
      input: 3
      output: 15
      reasoning: 20
      audio_input: 32
      audio_output: 64
      service_tiers:
        priority: {input: 6, output: 30}

teams:
  support:
    keys: [{name: helpdesk, key: fixture-support}, {name: leaked, key: fixture-leaked}]
    budget: {usd: 100, per: month}
