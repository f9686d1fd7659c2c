package gatewaytest

// Reload puts the configuration file into force, in the name of "test".
func (g *Gateway) Reload() error { return g.Server.Reload("test") }
