package eligibility

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// window opens whenever the clocks of its zone show a time that its schedule names.
type window struct {
	schedule cron.Schedule
	zone     *time.Location
	duration time.Duration
}

func parseWindows(text string, zone *time.Location) ([]window, error) {
	var windows []window
	for entry := range strings.SplitSeq(strings.TrimRight(text, "; \n"), ";") {
		schedule, duration, _ := strings.Cut(entry, " for ")
		w, err := parseWindow(strings.TrimSpace(schedule), strings.TrimSpace(duration), zone)
		if err != nil {
			return nil, err
		}
		windows = append(windows, w)
	}
	return windows, nil
}

func parseWindow(schedule, duration string, zone *time.Location) (window, error) {
	if schedule == "" || duration == "" {
		return window{}, errors.New("a schedule and a duration must come together")
	}
	length, err := time.ParseDuration(duration)
	if err != nil || length < 0 {
		return window{}, fmt.Errorf("duration %q must be a length of time such as 8h or 1h30m", duration)
	}
	parsed, err := cron.ParseStandard("TZ=UTC " + schedule)
	if err != nil {
		return window{}, fmt.Errorf("schedule %q is not valid cron (%w); give five fields, with weekdays from sun to sat, as in \"0 0 * * sat,sun\"", schedule, err)
	}
	calendar, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return window{}, fmt.Errorf("schedule %q names no time of day; give five cron fields or a name such as @daily", schedule)
	}
	if min(calendar.Minute, calendar.Hour, calendar.Dom, calendar.Month, calendar.Dow) == 0 {
		return window{}, fmt.Errorf("schedule %q has a field with only commas; give it a value, or * for any", schedule)
	}
	return window{calendar, zone, length}, nil
}

// next returns the first opening after the given time, or zero if there is none. An opening at a time that the clocks
// skip comes as they change.
//
// The library is asked only in UTC, for one offset of the zone at a time. Given the zone, it drops skipped openings, takes
// the wrong day when midnight is skipped, and may never return when clocks change by half an hour.
func (w window) next(after time.Time) time.Time {
	offset := func(t time.Time) time.Duration {
		_, seconds := t.Zone()
		return time.Duration(seconds) * time.Second
	}
	for period := after.In(w.zone); ; {
		clock := w.schedule.Next(after.Add(offset(period)))
		if clock.IsZero() {
			return clock
		}
		start := clock.Add(-offset(period))
		_, end := period.ZoneBounds()
		if end.IsZero() {
			return start
		}
		// Go ends the last period of a leap year a day early.
		if !end.After(period) {
			end = end.Add(24 * time.Hour)
		}
		if start.Before(end) {
			return start
		}
		if clock.Before(end.Add(offset(end))) {
			return end.In(after.Location())
		}
		period, after = end, end.Add(-1).In(after.Location())
	}
}

// at reports whether the window is open, and when that may next change.
func (w window) at(now time.Time) (open bool, change time.Time) {
	start := w.next(now.Add(-w.duration))
	if start.IsZero() || start.After(now) {
		return false, start
	}
	// Of overlapping openings, a late one says most about the end.
	for back := time.Minute; back < w.duration; back *= 2 {
		if later := w.next(now.Add(-back)); !later.IsZero() && !later.After(now) {
			start = later
			break
		}
	}
	return true, start.Add(w.duration)
}
