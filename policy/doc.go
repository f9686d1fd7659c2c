// Package policy decides who may use the gateway, and how much: keys, rate
// limits and budgets. Its subpackage admit decides when a request runs.
//
// A [Directory] has the keys in the configuration, and a [Keyring] those that
// were made or revoked at run time. Together they turn a key into a [Caller].
//
// An [Account] keeps a team within its limits and its budget. A request meets it
// in three steps:
//
//  1. An [Estimate] says what the request may use, and works out a [Hold].
//  2. The account takes the hold, which sets tokens and money aside. A stream
//     takes a larger one as its answer grows.
//  3. The account settles the hold, which replaces it with the request's [Usage].
//
// A hold is an upper bound on what its request uses. The one exception is the
// overdraft, which only one of a team's requests has at a time. So a team passes
// its budget or its limit on tokens by one request at most.
//
// When several gateways share an account, each has a [LocalAccount].
//
// An [OrderSet] has the levels that operators have ordered, and a [Drain] takes a replica out of service.
//
// An [Order] and a [Drain] are what an operator sets to degrade a model, and to take
// a replica out of use.
//
// The package takes the time as an argument, never waits, and starts no goroutines.
package policy
