package profile

// openAI is any hosted provider, and any server that is not recognised.
var openAI = Profile{
	Name:      "openai",
	Hosted:    true,
	CacheHint: "ask the provider whether it can report cached tokens",
}
