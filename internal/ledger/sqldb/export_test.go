package sqldb

const StaleAfter = staleAfter
