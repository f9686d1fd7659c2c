package main

import (
	"fmt"
	"strings"
	"testing"
)

// cloudRow is a day's usage as a cloud spells it.
type cloudRow struct {
	description string
	quantity    float64
	unit        string
	usd         float64
}

func cloudBill(rows ...cloudRow) string {
	bill := "BillingCurrency,ChargePeriodStart,ChargePeriodEnd,ChargeCategory,ChargeDescription,ConsumedQuantity,ConsumedUnit,EffectiveCost,BilledCost\n"
	for _, r := range rows {
		bill += fmt.Sprintf("USD,2026-03-01,2026-03-02,Usage,%q,%v,%s,%v,%[4]v\n", r.description, r.quantity, r.unit, r.usd)
	}
	return bill
}

func TestAzureMetersAreFoundAsTheyAreSpelt(t *testing.T) {
	t.Parallel()
	out := importText(t, t.TempDir(), "bill", cloudBill(
		cloudRow{"Virtual Machines NDsr H100 v5 Series - ND96isrH100v5 - US East", 20, "Hours", 2000},
		cloudRow{"NC40adsH100v5", 48, "Hours", 330},
		cloudRow{"NC16asT4 v3", 24, "Hours", 30},
		cloudRow{"NV36ads A10 v5", 24, "Hours", 88},
	))
	wantText(t, out, "4 GPU rows of 4, 256 GPU hours, $2448 effective", "H100-SXM on-demand: 160 GPU hours", "H100-NVL on-demand: 48 GPU hours")
}

func TestRowsThatRepeatHoursAddOnlyTheirCost(t *testing.T) {
	t.Parallel()
	p5 := cloudRow{"$55.04 per On Demand Linux p5.48xlarge Instance Hour", 24, "Hours", 1320}
	l4 := cloudRow{"Nvidia L4 GPU running in Americas", 8, "hour", 4}
	for want, rows := range map[string][]cloudRow{
		"192 GPU hours, $1320 effective": {p5, {"$0.00 per Reservation Linux p5.48xlarge Instance Hour", 24, "Hours", 0}},
		"192 GPU hours, $1350 effective": {p5, {"EKS Auto Mode management of p5.48xlarge in US East", 24, "Hours", 30}},
		"192 GPU hours, $1220 effective": {p5, {"Private pricing for p5.48xlarge", 24, "Hours", -100}},
		"8 GPU hours, $5 effective":      {l4, {"Vertex AI: Online/Batch Prediction management fee on NVIDIA L4 in Iowa", 8, "hour", 1}},
		"8 GPU hours, $6 effective":      {l4, {"Autopilot L4 Premium (us-central1)", 8, "hour", 2}},
		"8 GPU hours, $7 effective":      {l4, {"Commitment v1: Nvidia L4 GPU in Americas for 1 Year", 8, "hour", 3}},

		"H100-SXM on-demand, unused: 48 GPU hours": {p5, {"$55.04 per Unused Reservation Linux p5.48xlarge Instance Hour", 6, "Hours", 330}},
	} {
		wantText(t, importText(t, t.TempDir(), "bill", cloudBill(rows...)), want)
	}
}

func TestNoRowThatMayBeForGPUsIsSkippedUnannounced(t *testing.T) {
	t.Parallel()
	rows := []cloudRow{
		{"Compute - GPU - A10", 24, "GPU Per Hour", 48},
		{"$0.0116 per On Demand Linux t4g.micro Instance Hour", 24, "Hours", 1},
		{"OCI - NVIDIA AI Enterprise - A10", 24, "GPU Per Hour", 21},
	}
	for _, description := range []string{"ND200isrZ900v9", "p5.96xlarge", "HGX H100 node", "Nvidia Z1 GPU", "Radeon Pro", "p5 Dedicated Host Hour", "trn2.48xlarge"} {
		rows = append(rows, cloudRow{description, 1, "Hours", 10})
	}
	out := importText(t, t.TempDir(), "bill", cloudBill(rows...))
	wantText(t, out, "24 GPU hours, $48 effective", "Skipped 1 row not for GPUs.", "Skipped 7 rows that may be for GPUs, with $70", "ND200isrZ900v9", "1 row of licences", "$21")
}

func TestGPUUseWithNoQuantityIsAnnounced(t *testing.T) {
	t.Parallel()
	bill := strings.Replace(cloudBill(cloudRow{"ND96isrH100v5", 24, "Hours", 2000}), ",24,", ",n/a,", 1)
	wantText(t, importText(t, t.TempDir(), "bill", bill), "1 row of GPU use in cost alone ($2000)")
}

func TestAYearOfTwoDigitsThatCouldComeFirstIsRefused(t *testing.T) {
	t.Parallel()
	for _, dates := range []string{"26/03/01,26/04/01", "26-03-01,26-04-01", "26.03.01,26.04.01", "26-Mar-01,26-Apr-01"} {
		file := fileOf(t, "bill.csv", plainHeader+dates+",744,1488,committed\n")
		_, log := exits(t, exitFailure, "import", "bill", file, "--data-dir", t.TempDir())
		wantText(t, log, "row 2, column start", "--date-order", "ymd")

		dir := t.TempDir()
		exits(t, 0, "import", "bill", file, "--data-dir", dir, "--date-order", "ymd")
		if out := sluice(t, "report", "allocation", "--by=month", "--format=csv", "--data-dir", dir); !strings.Contains(out, "2026-03") {
			t.Errorf("%s, with the year first, gave %s", dates, out)
		}
	}
}

func TestARowThatNamesAChipOrAFamilyHasItsCostNamed(t *testing.T) {
	t.Parallel()
	rows := []cloudRow{{"a4-highgpu-8g NVIDIA B200", 10, "Hours", 900}, {"Premium SSD Managed Disks - P40 LRS", 1, "Hours", 1}}
	for _, description := range []string{
		"1x A10 (24 GB PCIe)", "A40 instance", "H20 instance", "L4 instance", "T4 node", "NCadsH100v5 Series", "Gaudi 3 accelerator",
		"pool_l4_spot", "ecs.gn8v.4xlarge", "p4d capacity", "g2-custom-8-32768", "a9-highgpu-8g NVIDIA B300", "NVIDIA DGX B200 node",
	} {
		rows = append(rows, cloudRow{description, 1, "Hours", 10})
	}
	wantText(t, importText(t, t.TempDir(), "bill", cloudBill(rows...)),
		"80 GPU hours, $900 effective", "Skipped 1 row not for GPUs.", "Skipped 13 rows that may be for GPUs, with $130")
}
