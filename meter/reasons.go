package meter

// Route says why a request went to the replica that it did. It is empty for one that reached none.
type Route string

// The reasons for a choice of replica.
const (
	RoutePrefix     Route = "prefix"      // it held more of the prompt than some other, and none held more
	RouteLoad       Route = "load"        // all held as much, and it promised the least delay
	RouteHolderBusy Route = "holder_busy" // another held more, but was busy, down or drained
	RouteOnly       Route = "only"        // no other could take it
	RouteStored     Route = "stored"      // it keeps the response that the request continues, or made its sealed reasoning
)

// DegradeCause says why a request was trimmed, downshifted or shed. It is empty for one that was not.
type DegradeCause string

// The causes.
const (
	ByOrder     DegradeCause = "order"      // an operator's
	ByOverload  DegradeCause = "overload"   // the automatic ladder
	ByBudget    DegradeCause = "budget"     // its team had too little left of it, or of its tokens a minute
	ByNoReplica DegradeCause = "no_replica" // its model had none that worked, or all said that they were busy
)
