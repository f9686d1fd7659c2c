package ledger

// Providers has the names of the backends that have been configured as hosted providers. A name
// stays when its backend goes, since its calls stay too.
var Providers = Shelf[bool]{"provider"}
