package meter

// USD is an exact amount of money in units of 10⁻⁹ dollar.
type USD int64
