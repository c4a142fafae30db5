package eligibility

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "joiner.dev/joiner/internal/api/v1"
)

// Some of these change their clocks at midnight, by half an hour, or at a quarter to the hour.
var fuzzZones = []string{
	"UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "America/Santiago", "America/Havana", "Africa/Cairo", "Australia/Lord_Howe", "Pacific/Chatham",
}

// crontab is a schedule as crontab(5) describes it, read without the library that the policy uses.
type crontab struct {
	// allowed has the values of the minute, hour, day, month and weekday.
	allowed [5][]int
	// anyValue marks the fields that are a star.
	anyValue [5]bool
}

// readCrontab reports false for text outside the common syntax.
func readCrontab(text string) (c crontab, ok bool) {
	if standsFor, named := map[string]string{
		"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
	}[text]; named {
		text = standsFor
	}
	fields := strings.Fields(text)
	if len(fields) != 5 {
		return c, false
	}
	names := [5]string{3: "jan feb mar apr may jun jul aug sep oct nov dec", 4: "sun mon tue wed thu fri sat"}
	for i, bounds := range [5][2]int{{0, 59}, {0, 23}, {1, 31}, {1, 12}, {0, 6}} {
		number := func(word string) int {
			if index := slices.Index(strings.Fields(names[i]), strings.ToLower(word)); index >= 0 {
				return bounds[0] + index
			}
			if value, err := strconv.ParseUint(word, 10, 8); err == nil {
				return int(value)
			}
			return -1
		}
		for item := range strings.SplitSeq(fields[i], ",") {
			span, stepText, stepped := strings.Cut(item, "/")
			from, to, ranged := strings.Cut(span, "-")
			first, last, step := number(from), number(from), 1
			switch {
			case span == "*":
				first, last = bounds[0], bounds[1]
			case ranged:
				last = number(to)
			case stepped:
				last = bounds[1]
			}
			if stepped {
				step, _ = strconv.Atoi(stepText)
			}
			if first < bounds[0] || last > bounds[1] || first > last || step < 1 || step > 100 {
				return c, false
			}
			c.anyValue[i] = c.anyValue[i] || span == "*" && step == 1
			for value := first; value <= last; value += step {
				c.allowed[i] = append(c.allowed[i], value)
			}
		}
	}
	return c, true
}

func (c crontab) names(clock time.Time) bool {
	has := func(field, value int) bool { return slices.Contains(c.allowed[field], value) }
	day := has(2, clock.Day()) || has(4, int(clock.Weekday()))
	if c.anyValue[2] || c.anyValue[4] {
		day = has(2, clock.Day()) && has(4, int(clock.Weekday()))
	}
	return has(0, clock.Minute()) && has(1, clock.Hour()) && has(3, int(clock.Month())) && day
}

// opensAt is true if the schedule names what the clock shows, or a time that the clock has just skipped.
func (c crontab) opensAt(at time.Time) bool {
	_, offset := at.Zone()
	_, offsetBefore := at.Add(-time.Minute).Zone()
	for ; offsetBefore < offset; offsetBefore += 60 {
		if c.names(at.In(time.FixedZone("", offsetBefore))) {
			return true
		}
	}
	return c.names(at)
}

func FuzzSchedulesAgreeWithAMinuteByMinuteReading(f *testing.F) {
	for zone := range uint8(len(fuzzZones)) {
		for half := range uint8(2) {
			f.Add("0 9 * * mon-fri", uint16(480), zone, half, int8(0))
			f.Add("30 2 * * *", uint16(600), zone, half, int8(0))
			f.Add("@weekly", uint16(1440), zone, half, int8(0))
			f.Add("0 3 * * sat", uint16(60), zone, half, int8(0))
			f.Add("*/20 1-23/2 1,15 jan-oct 0", uint16(25), zone, half, int8(-1))
		}
	}
	// These days hold the end of a leap year.
	f.Add("0 1 1,31 * *", uint16(90), uint8(1), uint8(5), int8(63))
	f.Fuzz(func(t *testing.T, schedule string, minutes uint16, zoneIndex, halfYears uint8, days int8) {
		const minutesRead = 4 * 24 * 60
		zone, err := time.LoadLocation(fuzzZones[int(zoneIndex)%len(fuzzZones)])
		if err != nil {
			t.Fatal(err)
		}
		// With days at zero, the days that are read surround a change of the clocks.
		from := noon.AddDate(0, 6*int(halfYears%16), 0)
		if _, change := from.In(zone).ZoneBounds(); !change.IsZero() {
			from = change.UTC()
		}
		from = from.AddDate(0, 0, int(days)-2)
		to, length := from.Add(minutesRead*time.Minute), int(minutes%3000)
		duration := strconv.Itoa(length) + "m"
		frozen := PolicyOf(poolWith(map[string]string{AnnotationTimeZone: zone.String()}, v1.Budget{Nodes: "0", Schedule: schedule, Duration: v1.Duration(duration)}))
		table, common := readCrontab(schedule)
		if frozen.Err != nil {
			if common || frozen.Allowance(v1.DisruptionReasonEmpty, Usage{Nodes: 10}, from).Nodes != 0 {
				t.Fatalf("the schedule is valid, or allows disruption, with the error: %v", frozen.Err)
			}
			return
		}
		if !common {
			t.Skip()
		}
		windowed := PolicyOf(poolWith(map[string]string{AnnotationTimeZone: zone.String(), AnnotationWindows: strings.Join(strings.Fields(schedule), " ") + " for " + duration}))
		freezes, windows := frozen.Spans(v1.DisruptionReasonEmpty, 10, from, to), windowed.Spans(v1.DisruptionReasonEmpty, 10, from, to)
		closes := -length
		for minute := -length; minute < minutesRead; minute++ {
			at := from.Add(time.Duration(minute) * time.Minute).In(zone)
			if table.opensAt(at) {
				closes = minute + length
			}
			if minute < 0 {
				continue
			}
			if !at.Before(freezes[0].To) {
				freezes = freezes[1:]
			}
			if !at.Before(windows[0].To) {
				windows = windows[1:]
			}
			open := minute < closes
			if (freezes[0].Limit == 0) != open || (windows[0].Limit > 0) != open {
				t.Fatalf("at %s in %s, %q for %s is open: %v; as a freeze it gives %+v, and as a window %+v", at, zone, schedule, duration, open, freezes[0], windows[0])
			}
			// The controller asks at any moment, and not only where a span starts.
			if now := at.Add(59500 * time.Millisecond); minute%47 == 0 && (frozen.Allowance(v1.DisruptionReasonEmpty, Usage{Nodes: 10}, now).Nodes == 0) != open {
				t.Fatalf("at %s in %s, %q for %s is open: %v, and the allowance says otherwise", now, zone, schedule, duration, open)
			}
		}
	})
}

func FuzzAnyWindowsAreReadOrStopDisruption(f *testing.F) {
	f.Add("0 9 * * mon-fri for 8h; 0 2 * * sat for 2h;", "Europe/Berlin")
	f.Add("0 0 29 2 * for 200000h", "America/Santiago")
	f.Add("0 0 2 1 * for 2562047h", "America/New_York")
	f.Add("@hourly for 1.5s;0 0 30 2 ? for 1h", "Pacific/Apia")
	f.Fuzz(func(t *testing.T, windows, zone string) {
		policy := PolicyOf(poolWith(map[string]string{AnnotationWindows: windows, AnnotationTimeZone: zone}))
		if policy.Err != nil && !strings.HasPrefix(policy.Err.Error(), "annotation joiner.dev/disruption-") {
			t.Fatalf("the error names no annotation: %v", policy.Err)
		}
		end := noon
		for _, span := range policy.Spans(v1.DisruptionReasonEmpty, 10, noon, noon.Add(6*time.Hour)) {
			if !span.From.Equal(end) || !span.To.After(end) || policy.Err != nil && span.Limit > 0 {
				t.Fatalf("after %s comes %+v (error: %v)", end, span, policy.Err)
			}
			end = span.To
			for _, at := range []time.Time{span.From, span.To.Add(-1)} {
				if got := policy.Allowance(v1.DisruptionReasonEmpty, Usage{Nodes: 10}, at); got.Nodes != span.Limit {
					t.Fatalf("at %s the allowance is %d, within %+v", at, got.Nodes, span)
				}
			}
		}
		if !end.Equal(noon.Add(6 * time.Hour)) {
			t.Fatalf("the spans end at %s", end)
		}
	})
}
