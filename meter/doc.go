// Package meter says what happened in a request and what it cost.
//
// A Timing follows a stream's tokens, an Estimator stands in for counts that an
// engine has not given, and a Price turns counts into a Cost. All of it ends in
// a Record, which the package journal puts on disk before the client has the end
// of its answer. The table in dimension.go says which fields reports can group by.
//
// The engine's own usage is the truth, and a record says when it holds anything
// else. Money is exact: whole numbers of 10⁻⁹ dollar, never binary floats.
package meter
