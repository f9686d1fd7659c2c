//go:build !nocohort

package cohort

const enabled = true
