//go:build nocohort

package cohort

const enabled = false
