package sheet

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-gateway/sluice/internal/calendar"
)

// DateOrder is how to read 03/04/2026. Empty leaves it to the file.
type DateOrder string

// The orders.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
	YearFirst  DateOrder = "ymd" // of dates such as 26/03/01
)

var (
	errNotDate       = errors.New("is not a date: write it like 2026-03-01 or 2026-03-01T09:30:00Z")
	errAmbiguousDate = errors.New("could have its day or its month first, and no other row settles it: give --date-order dmy or --date-order mdy")
	errAmbiguousYear = errors.New("could have its year first or last, and no other row settles it: give --date-order ymd, dmy or mdy")
)

var (
	yearLast = regexp.MustCompile(`^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b`)
	// shortNamed is a date such as 26-MAR-01, either end of which could be its year.
	shortNamed = regexp.MustCompile(`^(\d\d?)[-/. ]([A-Z]{3})[A-Z]*[-/. ](\d\d)\b`)
	isoWeek    = regexp.MustCompile(`^(\d{4})-?W(\d\d)$`)
	timeOfDay  = regexp.MustCompile(`[T ,]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?([AP]M)? ?(Z|UTC|GMT)?(?:([-+])(\d\d?):?(\d\d)?)?(?: UTC)?$`)
	weekday    = regexp.MustCompile(`^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? `)
	ordinal    = regexp.MustCompile(`(\d)(ST|ND|RD|TH)\b`)

	dateLayouts = []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2"}
)

// dateParser reads the dates of one table.
type dateParser struct {
	order    DateOrder      // empty while it is not known
	zone     *time.Location // of times without an offset
	thisYear int            // helps to tell a year of two digits from a day
}

func (t *table) dates() dateParser { return dateParser{t.DateOrder, t.Zone, t.Now.Year()} }

func (p dateParser) parseTime(text string) (time.Time, error) {
	t, err := p.readTime(strings.ToUpper(text))
	if err == nil && (t.Year() < 1990 || t.Year() > 2100) {
		return time.Time{}, errors.New("is not between the years 1990 and 2100")
	}
	return t, err
}

func (p dateParser) readTime(text string) (time.Time, error) {
	zone := p.zone
	for _, layout := range []string{time.RFC3339, time.DateTime, "20060102T150405Z07"} {
		if t, err := time.ParseInLocation(layout, text, zone); err == nil {
			return t, nil
		}
	}
	if n, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64); err == nil && (n < 1e7 || n >= 1e8) {
		return fromSerial(n, zone)
	}
	parts := timeOfDay.FindStringSubmatch(text)
	if parts != nil {
		text = strings.TrimSuffix(text, parts[0])
	}
	day, err := p.readDay(weekday.ReplaceAllString(text, ""))
	if err != nil {
		return time.Time{}, err
	}
	if parts == nil {
		return calendar.StartOfDay(day.Year(), day.Month(), day.Day(), zone), nil
	}
	return atTimeOfDay(day, parts, zone)
}

// fromSerial reads a spreadsheet's count of days, or Unix seconds or milliseconds.
// For the years that are allowed, their ranges lie far apart.
func fromSerial(n float64, zone *time.Location) (time.Time, error) {
	switch {
	case n > 3e4 && n < 1e5:
		days, fraction := math.Modf(n)
		return time.Date(1899, 12, 30+int(days), 0, 0, int(math.Round(fraction*86400)), 0, zone), nil
	case n > 1e8 && n < 1e10:
		return time.UnixMilli(int64(n * 1000)).In(zone), nil
	case n > 1e11 && n < 1e13:
		return time.UnixMilli(int64(n)).In(zone), nil
	}
	return time.Time{}, errNotDate
}

func (p dateParser) readDay(text string) (time.Time, error) {
	if parts := yearLast.FindStringSubmatch(text); parts != nil && parts[0] == text {
		return p.readYearLast(parts)
	}
	if parts := shortNamed.FindStringSubmatch(text); parts != nil && parts[0] == text {
		return p.readShortNamed(parts)
	}
	if parts := isoWeek.FindStringSubmatch(text); parts != nil {
		first, _ := calendar.Week(time.Date(atoi(parts[1]), 1, 4, 0, 0, 0, 0, time.UTC))
		monday := first.AddDate(0, 0, 7*(atoi(parts[2])-1))
		if _, week := monday.ISOWeek(); week == atoi(parts[2]) {
			return monday, nil
		}
	}
	text = strings.Replace(ordinal.ReplaceAllString(text, "$1"), "SEPT ", "SEP ", 1)
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" -/.,年月日", r) })
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, strings.Join(words, " ")); err == nil {
			return day, nil
		}
	}
	return time.Time{}, errNotDate
}

func (p dateParser) readYearLast(parts []string) (time.Time, error) {
	order := p.order
	day, month, year := parts[1], parts[3], parts[4]
	if order == "" && p.couldBeYearFirst(day, atoi(month), year) {
		return time.Time{}, errAmbiguousYear
	}
	if order == "" && atoi(day) != atoi(month) {
		order = p.orderShownBy(parts[0])
		if order == "" && atoi(day) <= 12 {
			return time.Time{}, errAmbiguousDate
		}
	}
	switch order {
	case MonthFirst:
		day, month = month, day
	case YearFirst:
		day, year = year, day
	}
	if len(year) == 2 {
		year = "20" + year
	}
	t, err := time.Parse("2006 1 2", year+" "+month+" "+day)
	if err != nil && order != "" {
		return t, fmt.Errorf("is not a date in the order %s, which this file has or --date-order gives", order)
	} else if err != nil {
		return t, errNotDate
	}
	return t, nil
}

func (p dateParser) readShortNamed(parts []string) (time.Time, error) {
	order := p.order
	day, year := parts[1], parts[3]
	if order == YearFirst {
		day, year = year, day
	} else if order == "" && p.couldBeYearFirst(day, 1, year) {
		return time.Time{}, errAmbiguousYear
	}
	t, err := time.Parse("2 Jan 06", day+" "+parts[2]+" "+year)
	if err != nil {
		return t, errNotDate
	}
	return t, nil
}

// couldBeYearFirst reports whether a date with two digits at each end could also be read with its year first.
// 13/04/26 could not, since a bill is likely to be from 2026 and not from 2013.
func (p dateParser) couldBeYearFirst(first string, month int, last string) bool {
	if len(first) != 2 || len(last) != 2 || first == last || month > 12 || atoi(last) < 1 || atoi(last) > 31 {
		return false
	}
	recent := func(digits string) bool {
		age := p.thisYear - 2000 - atoi(digits)
		return age >= -1 && age <= 7
	}
	return recent(first) || !recent(last)
}

// orderShownBy returns the only order in which text can be read, if there is just one.
func (p dateParser) orderShownBy(text string) DateOrder {
	if parts := shortNamed.FindStringSubmatch(strings.ToUpper(text)); parts != nil && atoi(parts[1]) != atoi(parts[3]) && !p.couldBeYearFirst(parts[1], 1, parts[3]) {
		return DayFirst
	}
	switch parts := yearLast.FindStringSubmatch(text); {
	case parts == nil, p.couldBeYearFirst(parts[1], atoi(parts[3]), parts[4]):
		return ""
	case parts[1] == parts[4] && atoi(parts[3]) <= 12: // 26/03/26 reads the same from either end
		return ""
	case atoi(parts[3]) > 12:
		return MonthFirst
	case atoi(parts[1]) > 12, parts[2] == ".": // no country writes dots with the month first
		return DayFirst
	}
	return ""
}

func atTimeOfDay(day time.Time, parts []string, zone *time.Location) (time.Time, error) {
	hour, minute, second, nanos := atoi(parts[1]), atoi(parts[2]), atoi(parts[3]), atoi((parts[4] + "000000000")[:9])
	half, utc, sign := parts[5], parts[6], parts[7]
	if hour*3600+minute*60+second > 24*3600 || minute > 59 || second > 59 || half != "" && hour > 12 || atoi(parts[8]) > 14 {
		return time.Time{}, errNotDate
	}
	switch half {
	case "AM":
		hour %= 12
	case "PM":
		hour = hour%12 + 12
	}
	if utc != "" || sign != "" {
		zone = time.FixedZone("", atoi(sign+"1")*(atoi(parts[8])*3600+atoi(parts[9])*60))
	}
	return time.Date(day.Year(), day.Month(), day.Day(), hour, minute, second, nanos, zone), nil
}

// atoi reads what a pattern has matched as digits, or 0 if that is nothing.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}
