package admin

// Patterns returns those of the API's routes that ask for a token.
func Patterns(process Process) []string { return New(process, nil).routes.patterns }
