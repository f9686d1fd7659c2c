package rollup

const CompactAt, MaxTagValues, OtherTagValues = compactAt, maxTagValues, otherTagValues

var ServiceWidths = serviceTable.widths
