// Package admit has the rules that decide when a request may go to a replica.
//
// Requests wait in the gateway, because an engine's own queue can't be reordered
// or refused. The parts are:
//
//   - [Queue] orders the requests that wait for one model, fairly between teams.
//   - [Gate] says whether one replica can take a request now. A [Margin] is the
//     capacity that the request must leave for others.
//   - [Reservation] keeps a replica for the first request that waits for it.
//   - [Demand] measures one class's use of a model, and predicts its waits.
//   - [Ladder] is the level to which a model is degraded by overload.
//   - [Scaler] works out how many replicas a model's traffic calls for.
//
// Everything here takes the time as an argument, starts no goroutine and takes
// no lock. The dispatcher calls it under its own lock.
package admit
