package main

import "github.com/sluice-gateway/sluice/internal/cli"

var examples = cli.Examples{
	{Does: "Run four simulated engines, on ports 8000 to 8003", Line: `sluice-load engine --replicas 4`},
	{Does: "Compare routing rules, with no server and no file", Line: `sluice-load replay hot --virtual`},
	{Does: "Measure the gateway's overhead beside nginx", Line: `sluice-load bench`},
	{Does: "Speak as TensorRT-LLM, ten times as fast, on a free port", Line: `sluice-load engine --kind trtllm --speed 10 --listen 127.0.0.1:0`},
	{Does: "Send the start of a trace to a gateway", Line: `sluice-load replay conversation.jsonl --url http://127.0.0.1:4100 --limit 2000`},
	{Does: "Profile one scenario", Line: `sluice-load bench --only small --proxy sluice --profile cpu.prof`},
	{Does: "Time the reports over a million made-up records", Line: `sluice-load large-ledger scratch --records 1000000`},
	{Does: "Compare two modes, with one seed", Line: `sluice-load messy --modes off,auto --seeds 1`},
	{Does: "Try every form of each habit, under one chat template", Line: `sluice-load habits --forms 3 --chat-templates tools-first`},
	{Does: "See what moving passages does to your own model's answers", Line: `sluice-load answers --url http://127.0.0.1:8000 --model big --moves passages`},
	{Does: "Compare one gateway with three", Line: `sluice-load several conversation.jsonl --gateways 3`},
	{Does: "See who stays in SLO during a flood", Line: `sluice-load overload --scenarios flood --variants default`},
	{Does: "Soak for two minutes", Line: `sluice-load soak --duration 2m`},
	{Does: "Print the script for bash; its first lines say how to load it", Line: `sluice-load completion bash`},
}
